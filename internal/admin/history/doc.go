// Package history keeps what has happened to a cluster's nodes and jobs, for `phx events`,
// `phx jobs` and the dashboard. Every host has all of it in memory, so it lasts for as
// long as the cluster does, whichever nodes that consists of.
//
// Whoever is responsible for a job records it, through its node's [Service]:
//
//	job := history.Job{ID: id, App: app, User: history.User(), Priority: priority}
//	n.History().Record(job.Started())
//	n.History().Record(job.Ended(err))
//
// If the node that recorded a job's start goes before the job has ended, the others record
// that the job has failed. A detached job outlasts its drivers, so its hosts record its start,
// each job.TakenOver(epoch, cause), and its end. Recording the same event again does no harm,
// even on another node: the history has it once.
//
// A node records its own join and leave. What a node cannot say itself, such as that it
// has failed, is recorded by one of the others.
//
//	event.go    the events, and which of two accounts of one event counts
//	job.go      the events of a job, and the list of jobs that follows from them
//	log.go      one node's copy, and its bound
//	replica.go  the protocol, a state machine; tree.go says who talks to whom, and
//	            exchange.go what they say
//	review.go   the events that are recorded for nodes that have gone
//	detached.go keeps the ends of detached jobs true to their records
//	service.go  runs the protocol on a real node; read.go answers readers
package history
