//go:build !unix

package store

import "github.com/jackc/pgx/v5/pgconn"

func promptly(dial pgconn.DialFunc) pgconn.DialFunc { return dial }
