package web

import (
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
)

// ListenLoopback listens on a port, given alone or after a loopback address. Port 0 is any that is free.
func ListenLoopback(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		host, port = "", address
	}
	if host == "" || host == "localhost" {
		host = "127.0.0.1"
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, fmt.Errorf("%q is not a port, or a loopback address and a port", address)
	}
	if !isLoopback(host) {
		return nil, fmt.Errorf("the dashboard serves only on loopback, not on %s; reach it from elsewhere with `ssh -L %s:127.0.0.1:%[2]s`", host, port)
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func isLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// requireLoopbackHost refuses a site whose name has been pointed at loopback.
// Any port will do, since a tunnel's may differ from the listener's.
func requireLoopbackHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
			reply(w, http.StatusForbidden, failure{"the dashboard answers only to localhost and loopback addresses"})
			return
		}
		next.ServeHTTP(w, r)
	})
}

// exchangeOnce gives the secret to the first bearer of the token. It is not a
// cookie, which a browser would also send to other users' ports on this host.
func exchangeOnce(token, secret string) http.Handler {
	type session struct {
		Secret string `json:"secret"`
	}
	var spent atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !bears(r, token) || spent.Swap(true) {
			refuse(w)
			return
		}
		reply(w, http.StatusOK, session{secret})
	})
}

func requireSecret(secret string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !bears(r, secret) {
			refuse(w)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func bears(r *http.Request, token string) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
}

func refuse(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	reply(w, http.StatusUnauthorized, failure{"a dashboard's link works once; run `muster web` for a new one"})
}
