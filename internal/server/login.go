package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/furrow/furrow/internal/server/access"
)

const mechanism = "PLAIN"

// login returns nil once the client has proved who it is, by SASL/PLAIN. Until then the reading
// goroutine answers by itself, and the client has no share in the server's memory.
func (c *conn) login(ctx context.Context) error {
	deadline := time.Now().Add(min(loginTimeout, c.IdleTimeout))
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := c.socket.SetDeadline(deadline); err != nil {
		return ioError(err)
	}
	r, err := c.readBeforeLogin(ctx, kmsg.SASLHandshake)
	if err != nil {
		return err
	}
	resp := &kmsg.SASLHandshakeResponse{SupportedMechanisms: []string{mechanism}}
	if asked := r.body.(*kmsg.SASLHandshakeRequest).Mechanism; asked != mechanism {
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		return errors.Join(fmt.Errorf("the client asks for SASL mechanism %.32q, and only %s is offered", asked, mechanism), c.reply(r, resp))
	}
	if err := c.reply(r, resp); err != nil {
		return err
	}
	if r.version == 0 {
		return c.authenticateBare(ctx)
	}
	return c.authenticate(ctx)
}

// readBeforeLogin returns the next request, which must be of the kind that is due. It answers ApiVersions on the way.
func (c *conn) readBeforeLogin(ctx context.Context, due kmsg.Key) (*request, error) {
	for {
		size, key, err := c.peekRequest()
		switch {
		case err != nil:
			return nil, err
		case key != due && key != kmsg.ApiVersions:
			return nil, fmt.Errorf("the client has sent %s without logging in by SASL/%s", key.Name(), mechanism)
		case size > maxLoginBytes:
			return nil, fmt.Errorf("a request has %d bytes, over the limit of %d before logging in", size, maxLoginBytes)
		}
		r, err := c.readDecoded(size, nil)
		if err != nil || key == due {
			return r, err
		}
		if err := answerVersions(ctx, c, r); err != nil {
			return nil, err
		}
	}
}

func (c *conn) authenticate(ctx context.Context) error {
	r, err := c.readBeforeLogin(ctx, kmsg.SASLAuthenticate)
	if err != nil {
		return err
	}
	resp := kmsg.NewPtrSASLAuthenticateResponse()
	refusal := c.checkPassword(ctx, r.body.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
	if refusal != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: wrong user or password")
	}
	return errors.Join(refusal, c.reply(r, resp))
}

// authenticateBare follows version 0 of the handshake: the token comes with only its size, and
// the answer is an empty one or the end of the connection.
func (c *conn) authenticateBare(ctx context.Context) error {
	var size uint32
	if err := binary.Read(c.in, binary.BigEndian, &size); err != nil {
		return ioError(err)
	}
	if size > maxLoginBytes {
		return fmt.Errorf("a SASL token has %d bytes, over the limit of %d", size, maxLoginBytes)
	}
	token := make([]byte, size)
	if _, err := io.ReadFull(c.in, token); err != nil {
		return ioError(err)
	}
	if err := c.checkPassword(ctx, token); err != nil {
		return err
	}
	_, err := c.socket.Write(make([]byte, sizeBytes))
	return ioError(err)
}

// checkPassword takes a token of RFC 4616: whom to act as, the user and the password.
func (c *conn) checkPassword(ctx context.Context, token []byte) error {
	parts := strings.Split(string(token), "\x00")
	if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
		return errors.New("the SASL/PLAIN token lacks a user or a password")
	}
	actAs, user, password := parts[0], parts[1], parts[2]
	if actAs != "" && actAs != user {
		return fmt.Errorf("user %.64q asks to act as another", user)
	}
	if err := c.Authenticate(ctx, user, password); err != nil {
		return fmt.Errorf("user %.64q is refused: %w", user, err)
	}
	known := *c.client
	known.User, c.client = user, &known
	return nil
}

func refuseHandshake(context.Context, *access.Client, *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	return &kmsg.SASLHandshakeResponse{ErrorCode: kerr.IllegalSaslState.Code}
}

func refuseAuthenticate(context.Context, *access.Client, *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	return &kmsg.SASLAuthenticateResponse{ErrorCode: kerr.IllegalSaslState.Code, ErrorMessage: new("no login is due on this connection")}
}
