// Archive records a simulated fleet of robots in a varve with history, and
// asks about its past.
//
//	go run ./examples/archive
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/examples/archive/fleet"
	"github.com/varve-io/varve/hlc"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "varve-archive-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	fmt.Printf("varve serve --store '%s' --history\n", fleet.Keys)
	server, err := rig.NewVarve(dir)
	if err != nil {
		return err
	}
	defer server.Close()
	server.Args = []string{"--store", fleet.Keys, "--history"}
	if err := server.Start(); err != nil {
		return err
	}

	config := netcore.DefaultConfig(netcore.Client)
	config.Connect = []string{server.Endpoint}
	session, err := netcore.Open(ctx, config)
	if err != nil {
		return err
	}
	defer session.Close()

	if err := record(session); err != nil {
		return err
	}
	archive := client.New(session, rig.Patience)
	for _, question := range fleet.Questions() {
		if err := ask(ctx, archive, question); err != nil {
			return err
		}
	}
	return nil
}

// record publishes each reading as a robot would, stamped with its own time.
func record(session *netcore.Session) error {
	readings := fleet.Readings()
	json := netcore.WithEncoding(netcore.ParseEncoding("application/json"))
	for _, r := range readings {
		stamp := netcore.WithTimestamp(hlc.Timestamp{Time: hlc.FromTime(r.Time), ID: session.ID()})
		if err := session.Put(r.Key, r.JSON(), json, stamp); err != nil {
			return err
		}
	}
	fmt.Printf("Recorded %d battery readings from 08:00 to 10:00, some of them late.\n", len(readings))
	return nil
}

func ask(ctx context.Context, archive *client.Client, question fleet.Question) error {
	var lines []string
	for reply, err := range archive.Get(ctx, question.Selector) {
		if err != nil {
			return err
		}
		lines = append(lines, fleet.Line(reply.Timestamp.Time.UTC(), reply.Key, reply.Payload))
	}
	fmt.Printf("\n%s\nvarve get '%s'\n  %s\n", question.Text, question.Selector, strings.Join(lines, "\n  "))
	if !slices.Equal(lines, question.Answer) {
		return fmt.Errorf("the answer should have been:\n  %s", strings.Join(question.Answer, "\n  "))
	}
	return nil
}
