package main

import "github.com/phx-grid/phx/internal/extend"

func (c *cli) servePrograms(*host) extend.Service { return nil }
