package child

// WriterFunc is a writer that hands all of each write to a function.
type WriterFunc func(p []byte) error

func (f WriterFunc) Write(p []byte) (int, error) {
	if err := f(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
