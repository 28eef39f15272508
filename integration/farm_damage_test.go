package integration

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
)

// farmToDamage stores on node1 and node2, in order, the words that farmedWords returns. The third task prints several reads' worth.
func farmToDamage(t *testing.T) *cluster {
	t.Parallel()
	c := up(t, 4)
	c.tryFarm("0-4", "echo {} >> ran; [ {} != 2 ] || yes | head -n 1500000; echo word{}", "--host", "node1", "--max-running", "1").expect(0)
	equal(t, "holders", fmt.Sprint(c.holders()), "[node1 node2]")
	return c
}

func farmedWords() string {
	return "word0\nword1\n" + strings.Repeat("y\n", 1500000) + "word2\nword3\nword4\n"
}

func (c *cluster) segmentOn(node string) []byte {
	for _, file := range c.spoolFiles(node) {
		stored, err := os.ReadFile(file)
		check(c.t, err)
		return stored
	}
	return nil
}

// damage changes a word in a node's only segment, and returns the file.
func (c *cluster) damage(node, word string) string {
	path := c.spoolFiles(node)[0]
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(c.t, err)
	defer file.Close()
	_, err = file.WriteAt([]byte("W"), int64(bytes.Index(c.segmentOn(node), []byte(word))))
	check(c.t, err)
	return path
}

func TestDamagedOutputIsReadFromTheOtherCopyAndMended(t *testing.T) {
	c := farmToDamage(t)
	sound := c.segmentOn("node1")
	for _, word := range []string{"word0", "word2"} {
		c.damage("node1", word)
	}
	c.damage("node2", "word4")
	equal(t, "the output is right", c.run("logs", "1", "--via", "node3") == farmedWords(), true)
	equal(t, "one task's output", c.run("logs", "1.4", "--via", "node2"), "word4\n")
	equal(t, "the first copy is mended", bytes.Equal(c.segmentOn("node1"), sound), true)
	equal(t, "the second copy is mended", bytes.Equal(c.segmentOn("node2"), sound), true)
}

func TestOutputDamagedInEveryCopyIsNamedAndRetried(t *testing.T) {
	c := farmToDamage(t)
	first, second := c.damage("node1", "word3"), c.damage("node2", "word3")
	rest := c.try("logs", "1").expect(125, "task 3 of job 1", "the copy on node1 is damaged", first, "the copy on node2 is damaged", second, "muster retry 1")
	equal(t, "the rest is printed", rest.stdout == strings.Replace(farmedWords(), "word3\n", "", 1), true)
	c.try("retry", "1").expect(0).expectLines("word3")
	equal(t, "the output is right", c.run("logs", "1") == farmedWords(), true)
	equal(t, "runs", c.sortedLines("ran"), "0 1 2 3 3 4")
}

func TestANewCopyTakesEachFrameFromASoundOne(t *testing.T) {
	c := farmToDamage(t)
	sound := c.segmentOn("node1")
	c.damage("node1", "word1")
	c.damage("node2", "word3")
	c.run("node", "drain", "node2")
	c.await("a third copy", func() bool { return len(c.segmentOn("node3")) == len(sound) })
	equal(t, "it is sound", bytes.Equal(c.segmentOn("node3"), sound), true)
}

func TestANewCopyKeepsTheRestAndShowsTheDamage(t *testing.T) {
	c := farmToDamage(t)
	c.damage("node1", "word1")
	c.damage("node2", "word1")
	c.run("node", "drain", "node2")
	c.await("a third copy", func() bool { return strings.Contains(c.try("logs", "1.1").stderr, "the copy on node3 is damaged") })
	for _, node := range []string{"node1", "node2"} {
		check(t, os.Remove(c.spoolFiles(node)[0]))
	}
	rest := c.try("logs", "1").expect(125, "task 1 of job 1", "the copy on node3 is damaged")
	equal(t, "the rest is printed", rest.stdout == strings.Replace(farmedWords(), "word1\n", "", 1), true)
}

func TestResumingElsewhereKeepsEachFrameFromASoundCopy(t *testing.T) {
	c := farmToDamage(t)
	c.run("down")
	c.damage("node1", "word1")
	c.damage("node2", "word3")
	c.upWith(onHosts("x")).expect(0)
	equal(t, "the output is right", c.run("logs", "1") == farmedWords(), true)
}

func TestResumingElsewhereMendsBeyondWhatNoCopyHas(t *testing.T) {
	c := farmToDamage(t)
	c.run("down")
	c.damageAround("word0", "word1", "word3")
	c.upWith(onHosts("x")).expect(0)
	c.expectOnlyTheFirstTaskLost()
}

func TestANewCopyMendsBeyondWhatNoCopyHas(t *testing.T) {
	c := farmToDamage(t)
	c.damageAround("word0", "word1", "word4")
	c.run("node", "drain", "node2")
	c.await("a third copy", func() bool { return strings.Contains(c.try("logs", "1.0").stderr, "the copy on node3 is damaged") })
	for _, node := range []string{"node1", "node2"} {
		check(t, os.Remove(c.spoolFiles(node)[0]))
	}
	c.expectOnlyTheFirstTaskLost()
}

// damageAround changes one word in both copies, and one more in each.
func (c *cluster) damageAround(both, first, second string) {
	for node, word := range map[string]string{"node1": first, "node2": second} {
		c.damage(node, both)
		c.damage(node, word)
	}
}

func (c *cluster) expectOnlyTheFirstTaskLost() {
	c.t.Helper()
	rest := c.try("logs", "1").expect(125, "for task 0 of job 1")
	equal(c.t, "the rest is printed", rest.stdout == strings.TrimPrefix(farmedWords(), "word0\n"), true)
}

func TestATagStartsALineAfterDamagedOutput(t *testing.T) {
	t.Parallel()
	c := up(t, 1)
	c.tryFarm("0-1", "[ {} = 1 ] || head -c 3000000 /dev/zero; echo word{}").expect(0)
	c.damage("node0", "word0")
	rest := c.try("logs", "1", "--tag").expect(125, "for task 0 of job 1")
	equal(t, "the next task has its own line", strings.HasSuffix(rest.stdout, "\n1\tword1\n"), true)
}
