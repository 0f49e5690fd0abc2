package detached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/datafile"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// delivery writes the files of a job that has ended where the user asked for them.
type delivery struct {
	record.Record
	rpc  *rpc.Endpoint
	from peer.ID
	// elsewhere, if set, takes the place of the job's --out.
	elsewhere *datafile.Output
	// atHome is set on the host of --on, and so is advanced, which follows each piece that has arrived.
	atHome   bool
	advanced func()
}

// write returns a note for the user, if there is anything to say.
func (d delivery) write(ctx context.Context) (note string, err error) {
	// With --on, a folder of the same path on the caller's machine may be another job's.
	ownFolder := d.Spec.Home == nil || d.atHome
	if ownFolder && d.Outcome.Code == 0 && !d.LeftFolder.IsZero() && d.Delivery != record.Fetched {
		_ = parentconn.RemoveUntil(d.Spec.CheckpointDir, d.LeftFolder) // the folder may be missing, or in use by another job
	}
	if err := d.checkFolder(ctx); err != nil {
		return "", err
	}
	for _, f := range d.Outcome.Checkpoints {
		path := filepath.Join(d.Spec.CheckpointDir, filepath.FromSlash(f.Name))
		if _, err := os.Stat(path); err == nil || d.Delivery == record.Fetched || !filepath.IsLocal(filepath.FromSlash(f.Name)) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", fmt.Errorf("cannot write the job's checkpoints: %w", err)
		}
		out, err := datafile.Prepare(path, nil)
		if err := cmp.Or(err, d.copy(ctx, out, f.Blob), os.Chmod(path, 0o600)); err != nil {
			return "", err
		}
	}
	switch {
	case d.Outcome.Output == nil || d.Spec.Output == nil:
		return "", nil
	case d.elsewhere != nil:
		return "", d.copy(ctx, *d.elsewhere, *d.Outcome.Output)
	}
	return d.writeOutput(ctx)
}

// checkFolder refuses to add checkpoints to the caller's folder if another job has used it
// meanwhile. A resume takes the one with the highest number, so one of the jobs would lose its work.
func (d delivery) checkFolder(ctx context.Context) error {
	own := d.Outcome.Checkpoints
	if len(own) == 0 || d.Spec.Home != nil || d.Spec.Sweep != nil || d.Delivery != record.Undelivered {
		return nil
	}
	for _, name := range parentconn.ResumeFiles(d.Spec.CheckpointDir) {
		path := filepath.Join(d.Spec.CheckpointDir, filepath.FromSlash(name))
		if info, err := os.Stat(path); err != nil || !info.ModTime().After(d.LeftFolder) {
			continue
		}
		if i := slices.IndexFunc(own, named(name)); i < 0 || !hasContents(ctx, path, own[i].Blob) {
			return fmt.Errorf("%s has the checkpoints of another job by now: move them away, and `phx wait %s` writes this job's", d.Spec.CheckpointDir, d.Job)
		}
	}
	return nil
}

// hasContents reports whether path is a regular file with the contents that b names.
func hasContents(ctx context.Context, path string, b distribution.Blob) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() != b.Size {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	got, err := store.Sum(ctx, f)
	return err == nil && got == b
}

// writeOutput replaces a file only once: what is there afterwards may be the user's newer work.
func (d delivery) writeOutput(ctx context.Context) (note string, err error) {
	spec, result := d.Spec.Output, *d.Outcome.Output
	const advice = "`phx wait --out FILE` writes the result elsewhere"
	info, err := os.Stat(spec.Path)
	switch {
	case err != nil:
	case hasContents(ctx, spec.Path, result):
		return "", nil
	case d.Delivery == record.Fetched:
		return fmt.Sprintf("the result has been fetched before, so %s stays as it is; %s", spec.Path, advice), nil
	case d.Delivery == record.AtHome && info.Mode().IsRegular() && info.ModTime().After(d.Outcome.Ended):
		return fmt.Sprintf("the member of --on has written the result, and %s has changed since, so it stays as it is; %s", spec.Path, advice), nil
	case spec.Input != nil && !hasContents(ctx, spec.Path, *spec.Input):
		return "", fmt.Errorf("%s has changed since the job read it, and those changes would be lost; %s", spec.Path, advice)
	}
	out, err := datafile.Prepare(spec.Path, nil)
	if err != nil {
		return "", fmt.Errorf("%w; %s", err, advice)
	}
	if spec.Input != nil || d.Delivery != record.Undelivered { // what was decided above must still hold after the download
		out = out.OnlyOver(info)
	}
	if err = d.copy(ctx, out, result); errors.Is(err, datafile.ErrChanged) {
		err = fmt.Errorf("%s has changed during the download, and those changes would be lost; %s", spec.Path, advice)
	}
	return "wrote " + spec.Path, err
}

func (d delivery) copy(ctx context.Context, out datafile.Output, b distribution.Blob) error {
	begun := false
	err := out.Verbatim().Write(func(w io.Writer) error {
		return download(ctx, d.rpc, d.from, fileRequest{d.Job, b}, func(contents io.Reader) (distribution.Blob, error) {
			begun = true
			return store.Sum(ctx, io.TeeReader(contents, files.IOFunc(func(p []byte) (int, error) {
				if d.advanced != nil {
					d.advanced()
				}
				return w.Write(p)
			})))
		})
	})
	if begun && out.IsStream() && isHoldersFault(err) {
		return fmt.Errorf("the output is incomplete or wrong (%v): run `phx wait` again, with a file for --out", err) //nolint:errorlint // another host's copy must not be added to it
	}
	return err
}

// isHoldersFault reports whether another host's copy of a file may do better.
func isHoldersFault(err error) bool { return errors.Is(err, rpc.ErrGone) || errors.Is(err, errNoFile) }

// Collect writes the files of a job that has ended, unless the host of --on has them, and
// tells the cluster that the user has the result. elsewhere may be nil.
func (c *Client) Collect(ctx context.Context, r record.Record, elsewhere *datafile.Output) (note string, err error) {
	if r.Delivery == record.AtHome && elsewhere == nil && c.isHost(*r.Spec.Home) {
		return "", nil
	}
	switch note, err = c.write(ctx, r, elsewhere); {
	case errors.Is(err, errNoFile) && r.Delivery == record.Fetched && elsewhere == nil:
		return "the result has been fetched before, and its file is no longer in the cluster", nil
	case errors.Is(err, errNoFile) && r.Delivery != record.Undelivered:
		return "", errDropped
	case err == nil:
		c.MarkFetched(ctx, r)
	}
	return note, err
}

var errDropped = errors.New("the job's result was delivered before, and is no longer in the cluster")

// Download writes the checkpoints of a job's outcome into a folder.
func (c *Client) Download(ctx context.Context, r record.Record, dir string) error {
	delivered := r.Delivery != record.Undelivered
	r.Spec.CheckpointDir, r.Delivery = dir, record.Undelivered
	_, err := c.write(ctx, r, nil)
	if delivered && errors.Is(err, errNoFile) {
		return errDropped
	}
	return err
}

// write gets a job's files from any host that has them.
func (c *Client) write(ctx context.Context, r record.Record, elsewhere *datafile.Output) (note string, err error) {
	for again := len(r.Outcome.Files()) > 0 || !r.LeftFolder.IsZero(); again; {
		var found whereabouts
		if found, err = c.find(ctx, r.Job); err != nil {
			return "", err
		}
		again = false
		for _, from := range found.holders {
			note, err = delivery{Record: r, rpc: c.Node.Net().RPC(), from: from, elsewhere: elsewhere}.write(ctx)
			if again = again || errors.Is(err, rpc.ErrGone); !isHoldersFault(err) {
				again = false
				break
			}
		}
		if err != nil && ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
	return note, err
}

// MarkFetched tells the cluster that the user has a job's result.
func (c *Client) MarkFetched(ctx context.Context, r record.Record) {
	for r.Delivery != record.Fetched {
		found, err := c.find(ctx, r.Job)
		if err != nil {
			return // nobody is left to tell
		}
		if _, err = fetchedMethod.Call(ctx, c.Node.Net().RPC(), found.leader, receipt{r.Job, r.Outcome.Code == 0}); err == nil {
			return
		}
	}
}
