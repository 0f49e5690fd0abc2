package child

// Guard has nothing to do on Windows, where a job object ends with this process.
type Guard struct{}

// NewGuard returns a Guard.
func NewGuard() *Guard { return &Guard{} }

// Close does nothing.
func (*Guard) Close() {}
