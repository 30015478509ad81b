//go:build unix

package pgtest

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// workshop runs PostgreSQL's programs and PgBouncer, which refuse to run as root, in a directory of their own.
type workshop struct {
	t     testing.TB
	dir   string
	owner *syscall.Credential
}

func newWorkshop(t testing.TB) *workshop {
	t.Helper()
	serverURL(t) // whatever sets it also puts the programs on the PATH
	dir, err := os.MkdirTemp("", "doorbell-pgtest")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	w := &workshop{t: t, dir: dir}
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		check(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		w.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		check(t, os.Chown(dir, uid, gid))
	}
	return w
}

func (w *workshop) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.SysProcAttr = w.dir, &syscall.SysProcAttr{Credential: w.owner}
	return cmd
}

func (w *workshop) run(name string, args ...string) {
	w.t.Helper()
	if output, err := w.command(name, args...).CombinedOutput(); err != nil {
		w.t.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
}

func (w *workshop) write(name, text string) {
	w.t.Helper()
	check(w.t, os.WriteFile(filepath.Join(w.dir, name), []byte(text), 0o644))
}

// Bouncer returns database's URL through a PgBouncer in transaction mode, with
// so few server connections that a session seldom gets the same one twice.
func Bouncer(t testing.TB, database string) string {
	t.Helper()
	w, port := newWorkshop(t), FreePort(t)
	u, err := url.Parse(database)
	check(t, err)
	password, _ := u.User.Password()
	w.write("users", fmt.Sprintf("%q %q\n", u.User.Username(), password))
	w.write("pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = 8
server_round_robin = 1
`, u.Hostname(), u.Port(), port))
	bouncer := w.command("pgbouncer", "--quiet", "pgbouncer.ini")
	check(t, bouncer.Start())
	t.Cleanup(func() {
		_ = bouncer.Process.Kill()
		_ = bouncer.Wait()
	})
	u.Host = fmt.Sprint("127.0.0.1:", port)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", u.Host)
		if err == nil {
			check(t, conn.Close())
			return u.String()
		}
		if time.Now().After(deadline) {
			t.Fatalf("PgBouncer does not listen: %v", err)
		}
	}
}

// Server is a PostgreSQL server of one test's own, to crash or to set up differently.
type Server struct {
	*workshop
	Port     int
	settings string
}

// NewServer starts a server with settings as in "-c wal_level=logical".
func NewServer(t testing.TB, settings string) *Server {
	t.Helper()
	s := newServer(t, settings)
	s.run("initdb", "-D", "data", "-U", "doorbell", "--auth", "trust", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	s.Start()
	return s
}

func newServer(t testing.TB, settings string) *Server {
	s := &Server{newWorkshop(t), FreePort(t), settings}
	t.Cleanup(func() { _ = s.command("pg_ctl", "stop", "-D", "data", "-m", "immediate").Run() }) // it may be down
	return s
}

// URL returns that of its database.
func (s *Server) URL() string {
	return fmt.Sprintf("postgres://doorbell@127.0.0.1:%d/postgres?sslmode=disable", s.Port)
}

// Start returns when the server takes connections.
func (s *Server) Start() {
	s.t.Helper()
	s.run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o",
		fmt.Sprintf("-p %d -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=16MB -c fsync=off %s", s.Port, s.settings))
}

// Crash stops the server without a checkpoint.
func (s *Server) Crash() {
	s.t.Helper()
	s.run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")
}

// Standby starts a replica that every later commit waits for.
func (s *Server) Standby() *Server {
	s.t.Helper()
	standby := newServer(s.t, s.settings)
	standby.run("pg_basebackup", "-D", "data", "-d", s.URL(), "--write-recovery-conf", "--checkpoint", "fast", "--no-sync")
	standby.Start()
	execute(s.t, s.URL(), "ALTER SYSTEM SET synchronous_standby_names = '*'")
	s.Crash()
	s.Start()
	return standby
}

// Promote makes a standby the primary.
func (s *Server) Promote() {
	s.t.Helper()
	s.run("pg_ctl", "promote", "-w", "-D", "data")
}
