// Package cli is the varve command line. Data goes to standard output, and
// messages to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/varve-io/varve/internal/version"
	"github.com/varve-io/varve/server/config"
)

// Exit statuses.
const (
	exitOK = iota
	exitFailure
	exitUsage
)

// app is the process's surroundings.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	// started tells the failure of a command from a failure to read its arguments.
	started bool
}

// usageError is a mistake on the command line that a command found itself.
type usageError struct{ error }

func misuse(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

var tuning sync.Once

// Run runs one command line, and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	tuning.Do(tuneCollector)
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(protectNegativeValue(args))
	root.SetOut(stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	for line := range strings.Lines(strings.TrimSpace(err.Error())) {
		a.say("varve: %s", printable(strings.TrimSpace(line)))
	}
	if a.started && !errors.As(err, new(usageError)) && !errors.Is(err, config.ErrFlag) {
		return exitFailure
	}
	a.say("Run '%s --help' for usage and examples.", command.CommandPath())
	return exitUsage
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "varve",
		Short: "A storage and replication server for Zenoh networks",
		Example: `  varve serve --store 'demo/**'
  varve put demo/greeting hello
  varve get 'demo/**'`,
		Version:          version.String(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { a.started = true },
	}
	root.Flags().BoolP("version", "V", false, "print the version")
	root.SetVersionTemplate("varve {{.Version}}\n")
	addGroup(root, "Run a node:", a.serveCommand(), a.configCommand(), a.statusCommand(), a.verifyCommand(), a.forgetCommand())
	addGroup(root, "Read and write:", a.putCommand(), a.deleteCommand(), a.getCommand(), a.pubCommand(), a.subCommand())
	addGroup(root, "Move data:", a.importCommand(), a.exportCommand(), a.backupCommand(), a.restoreCommand())
	addGroup(root, "Explore a network:", a.queryableCommand(), a.tokenCommand(), a.aliveCommand(), a.infoCommand(), a.scoutCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// arguments requires exactly the arguments that the command's Use names.
func arguments(command *cobra.Command, args []string) error {
	names := strings.Fields(command.Use)[1:]
	needed := len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name[0] == '[' }))
	switch {
	case len(args) < needed:
		return fmt.Errorf("%s is missing: %s %s", names[len(args)], command.CommandPath(), strings.Join(names, " "))
	case len(args) > len(names):
		return fmt.Errorf("unexpected argument %q; put quotes around anything with spaces, * or ? in it", args[len(names)])
	}
	return nil
}

// valueMark keeps a negative number from being read as a flag. No real argument
// can hold it.
const valueMark = "\x00"

var negativeNumber = regexp.MustCompile(`^-\.?\d`)

func protectNegativeValue(args []string) []string {
	args = append([]string{}, args...)
	for i := 2; i < len(args) && (args[0] == "put" || args[0] == "pub"); i++ {
		if negativeNumber.MatchString(args[i]) && !strings.HasPrefix(args[i-1], "-") {
			args[i] = valueMark + args[i]
		}
	}
	return args
}

// say writes one line of a message.
func (a *app) say(format string, args ...any) { fmt.Fprintf(a.stderr, format+"\n", args...) }

// terminalWidth returns the columns of w, or 0 if it is not a terminal.
func terminalWidth(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok {
		return 0
	}
	width, _, _ := term.GetSize(int(file.Fd()))
	return width
}

// choice is a flag that takes one of a few words.
type choice struct {
	value *string
	words []string
}

func choiceFlag(command *cobra.Command, value *string, name, usage string, words ...string) {
	command.Flags().Var(choice{value, words}, name, usage)
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.words, "|") }

func (c choice) Set(text string) error {
	plain := strings.NewReplacer("-", "", "_", "")
	for _, word := range c.words {
		if strings.EqualFold(plain.Replace(word), plain.Replace(text)) {
			*c.value = word
			return nil
		}
	}
	return fmt.Errorf("want one of %s", strings.Join(c.words, ", "))
}
