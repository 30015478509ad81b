package notify_test

import (
	"io"
	"mime/quotedprintable"
	"net"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"sync"
	"testing"
)

// letter is a mail that the server took.
type letter struct {
	recipient string
	header    mail.Header
	text      string
}

// smtpServer listens on loopback. It refuses recipients named "gone" for good,
// and those named "busy" for now.
type smtpServer struct {
	url string

	mu      sync.Mutex
	down    bool
	letters []letter
	onMail  func()
}

func newSMTPServer(t *testing.T) *smtpServer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s := &smtpServer{url: "smtp://" + listener.Addr().String()}
	var sessions sync.WaitGroup
	sessions.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			sessions.Go(func() { s.serve(t, textproto.NewConn(conn)) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		sessions.Wait()
	})
	return s
}

func (s *smtpServer) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

func (s *smtpServer) got() []letter {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.letters)
}

func (s *smtpServer) serve(t *testing.T, conn *textproto.Conn) {
	defer conn.Close()
	s.mu.Lock()
	down := s.down
	s.mu.Unlock()
	if down {
		return
	}
	var recipient string
	for reply := "220 ready"; conn.PrintfLine("%s", reply) == nil; {
		line, err := conn.ReadLine()
		if err != nil {
			return
		}
		reply = "250 ok"
		switch {
		case strings.HasPrefix(line, "RCPT TO:<gone"):
			reply = "550 no such user"
		case strings.HasPrefix(line, "RCPT TO:<busy"):
			reply = "451 try later"
		case strings.HasPrefix(line, "RCPT TO:"):
			recipient = strings.Trim(strings.TrimPrefix(line, "RCPT TO:"), "<>")
		case line == "DATA":
			if err := s.take(conn, recipient); err != nil {
				t.Errorf("reading a mail: %v", err)
			}
		case line == "QUIT":
			reply = "221 bye"
		}
	}
}

func (s *smtpServer) take(conn *textproto.Conn, recipient string) error {
	if err := conn.PrintfLine("354 go on"); err != nil {
		return err
	}
	message, err := mail.ReadMessage(conn.DotReader())
	if err != nil {
		return err
	}
	text, err := io.ReadAll(quotedprintable.NewReader(message.Body))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.letters = append(s.letters, letter{recipient, message.Header, string(text)})
	if s.onMail != nil {
		s.onMail()
	}
	return err
}
