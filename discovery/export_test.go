package discovery

// Lookup lets a test replace the resolver.
var Lookup = &lookup
