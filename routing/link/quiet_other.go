//go:build !linux

package link

import "net"

func quiet(conn net.Conn) net.Conn { return conn }

func (*tcpStream) direct() Direct { return nil }
