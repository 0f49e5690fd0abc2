package link

// Version is the protocol's. A shipped program tells it to phx before it joins.
const Version = version
