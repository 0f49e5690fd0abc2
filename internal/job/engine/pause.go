package engine

// Pause stops a job's handlers, or lets them go on. It reports whether this node drives the job.
func (e *Engine) Pause(id string, paused bool) bool {
	d := e.driver(e.ownKey(id))
	if d != nil {
		d.setPaused(paused)
	}
	return d != nil
}

// PauseAll is Pause for all jobs that this node drives, also those that it begins later. It does not block.
func (e *Engine) PauseAll(paused bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.paused = paused
	for _, d := range e.drivers {
		d.setPaused(paused)
	}
}

func (d *driver) setPaused(paused bool) { d.enqueue(func() { d.state.SetPaused(paused) }) }
