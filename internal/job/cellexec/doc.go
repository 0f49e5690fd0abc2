// Package cellexec is the executor of cells: the [Driver] of a job written on package
// cell, and its [Worker] on each node. Both are state machines in the sense of
// package job. A cell is an ID in the space of the current generation.
//
//	Topic          On the driver         On a worker
//	life cycle     driver.go             worker.go
//	a generation   driver_generation.go  worker_session.go
//	orders         driver_workers.go     worker_orders.go
//	placing cells  driver_place.go       worker_load.go
//	messages                             worker_route.go, worker_scheduler.go, worker_handlers.go
//	back pressure                        worker_lanes.go, worker_pressure.go
//	memory         driver_memory.go      worker_memory.go
//	the app's code                       worker_cell.go, worker_meter.go, worker_midway.go
//	moving cells   driver_migrate.go     worker_migrate.go, worker_payloads.go
//	checkpoints    driver_checkpoint.go  worker_checkpoint.go
//	               driver_disk.go, driver_upload.go, driver_suspend.go, driver_finished.go
//	cell.Job       driver_input.go, driver_output.go, driver_quiet.go, driver_history.go
//
// Orders are the driver's commands to its workers, and cell.Job is what the app's Drive
// function calls. Package engine runs both sides on a real node.
//
// Both sides use layout.go (the app's plan), protocol.go (orders and reports),
// envelope.go and mailbox.go (messages between cells) and format.go (stored checkpoints).
package cellexec
