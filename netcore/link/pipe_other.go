//go:build !linux

package link

import (
	"context"
	"errors"
)

var errNoPipes = errors.New("unixpipe links work only on Linux")

func dialPipe(context.Context, Endpoint, *Config) (Link, error)       { return nil, errNoPipes }
func listenPipe(context.Context, Endpoint, *Config) (Listener, error) { return nil, errNoPipes }
