//go:build !linux

package link

import "net"

func newRawConn(conn net.Conn) net.Conn { return conn }

func (*tcpStream) direct() Direct { return nil }
