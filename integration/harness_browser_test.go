package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// browser is a headless Chromium, driven by the DevTools protocol over a pair
// of pipes. It is for one goroutine.
type browser struct {
	commands *os.File
	replies  *os.File
	reader   *bufio.Reader
	lastID   int
	// faults are the pages' uncaught exceptions and breaches of their content policy.
	faults []string
}

func startBrowser(t testing.TB) *browser {
	t.Helper()
	needTool(t, "chromium", "Chromium")
	home, err := os.MkdirTemp(suiteDir, "")
	check(t, err)
	cmd := exec.Command("chromium", "--headless", "--remote-debugging-pipe", "--user-data-dir="+home, "--disable-gpu", "--disable-quic",
		"--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--hide-scrollbars",
		"--disable-extensions", "--no-startup-window")
	if os.Geteuid() == 0 { // it will not start as root otherwise
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	theirCommands, commands, err := os.Pipe()
	check(t, err)
	replies, theirReplies, err := os.Pipe()
	check(t, err)
	cmd.Env = append(os.Environ(), "HOME="+home, "TMPDIR="+home)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCommands, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	check(t, cmd.Start())
	_, _ = theirCommands.Close(), theirReplies.Close()
	b := &browser{commands: commands, replies: replies, reader: bufio.NewReader(replies)}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _ = cmd.Wait(), commands.Close(), replies.Close()
		for _, fault := range b.faults {
			t.Errorf("in the browser: %s", fault)
		}
	})
	return b
}

// object is a JSON object.
type object map[string]any

// send runs a command and returns its result, noting the faults reported meanwhile.
func (b *browser) send(t testing.TB, session, method string, params object) (result string, err error) {
	t.Helper()
	b.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params,omitempty"`
	}{b.lastID, session, method, params})
	check(t, err)
	_, err = b.commands.Write(append(command, 0))
	check(t, err)
	check(t, b.replies.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := b.reader.ReadString(0)
		check(t, err)
		message := parse[struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
		}](t, text[:len(text)-1])
		switch {
		case message.ID == b.lastID && message.Error != nil:
			return "", fmt.Errorf("%s: %s", method, message.Error)
		case message.ID == b.lastID:
			return string(message.Result), nil
		case message.Method == "Runtime.exceptionThrown", message.Method == "Log.entryAdded" && strings.Contains(text, `"source":"security"`):
			b.faults = append(b.faults, text)
		}
	}
}

// tab is a page with storage of its own, as another user's browser would have.
type tab struct {
	*browser
	t       testing.TB
	session string
}

func (b *browser) open(t testing.TB, url string) tab {
	t.Helper()
	p := tab{browser: b, t: t}
	storage := parse[struct{ BrowserContextID string }](t, p.do("Target.createBrowserContext", nil)).BrowserContextID
	target := parse[struct{ TargetID string }](t, p.do("Target.createTarget", object{"url": "about:blank", "browserContextId": storage})).TargetID
	p.session = parse[struct{ SessionID string }](t, p.do("Target.attachToTarget", object{"targetId": target, "flatten": true})).SessionID
	t.Cleanup(p.close)
	p.do("Runtime.enable", nil)
	p.do("Log.enable", nil)
	p.do("Emulation.setDeviceMetricsOverride", object{"width": 1360, "height": 960, "deviceScaleFactor": 1, "mobile": false})
	p.do("Page.navigate", object{"url": url})
	return p
}

func (p tab) close() { _, _ = p.send(p.t, p.session, "Page.close", nil) } // it may be closed already

func (p tab) do(method string, params object) string {
	p.t.Helper()
	result, err := p.send(p.t, p.session, method, params)
	check(p.t, err)
	return result
}

// eval returns an expression's value as a string, or what went wrong, as it may while a page loads.
func (p tab) eval(expression string) string {
	p.t.Helper()
	result, err := p.send(p.t, p.session, "Runtime.evaluate", object{"expression": "String(" + expression + ")"})
	if err != nil {
		return err.Error()
	}
	value := parse[struct {
		Result struct{ Value, Description string }
	}](p.t, result).Result
	return value.Value + value.Description
}

func (p tab) await(expression, want string) {
	p.t.Helper()
	if !within(patience, func() bool { return p.eval(expression) == want }) {
		p.t.Fatalf("%s is %q, want %q, on this page:\n%s", expression, p.eval(expression), want, abridge(p.eval("document.body.innerText")))
	}
}

func (p tab) awaitText(selector, text string) {
	p.t.Helper()
	p.await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text), "true")
}

func (p tab) awaitCount(selector string, want int) {
	p.t.Helper()
	p.await(fmt.Sprintf("document.querySelectorAll(%q).length", selector), fmt.Sprint(want))
}

// click follows the first link that matches and contains text, once there is one.
func (p tab) click(selector, text string) {
	p.t.Helper()
	p.await(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(a => a.href && a.textContent.includes(%q)).some(a => !a.click())", selector, text), "true")
}

func (p tab) reload() {
	p.t.Helper()
	p.eval("window.old = true")
	p.do("Page.reload", nil)
	p.await("window.old", "undefined")
}

// photograph saves the page, light and dark, if MUSTER_SCREENSHOTS names a directory.
func (p tab) photograph(name string) {
	p.t.Helper()
	dir := os.Getenv("MUSTER_SCREENSHOTS")
	if dir == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		p.do("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
		png := parse[struct{ Data []byte }](p.t, p.do("Page.captureScreenshot", nil)).Data
		check(p.t, os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), png, 0o600))
	}
}
