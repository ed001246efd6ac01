// Workshop keeps the register of a workshop at three desks, each a varve
// process with a replica of it, through a network outage and a crash.
//
//	go run ./examples/workshop
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/varve-io/varve/client"
	"github.com/varve-io/varve/internal/rig"
)

const everyone = "workshop/**"

// visits happen in this order, while no desk can reach another.
var visits = []struct {
	desk  int
	badge string
	in    bool
}{
	{0, "badge-1", true},
	{0, "badge-2", true},
	{1, "badge-3", true},
	{1, "badge-4", true},
	{2, "badge-5", true},
	{1, "badge-1", false},
	{2, "badge-4", false},
	{0, "badge-3", false},
	{2, "badge-3", true},
}

var inTheRoom = []string{"badge-2", "badge-3", "badge-5"}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	fmt.Println("Starting a router and three desks, each with a replica of", everyone)
	v := new(venue)
	defer v.close()
	if err := v.open(ctx); err != nil {
		return err
	}
	for _, scene := range []func(context.Context, *venue) error{apart, crash, reunion, quorums} {
		if err := scene(ctx, v); err != nil {
			return err
		}
	}
	return nil
}

func apart(ctx context.Context, v *venue) error {
	fmt.Println("\nThe desks are cut off from the router. People come and go all the same:")
	for _, visit := range visits {
		desk, key := v.desks[visit.desk], "workshop/"+visit.badge
		var err error
		if visit.in {
			fmt.Printf("  %s checks in  at the %s\n", visit.badge, desk.name)
			_, err = desk.client.Put(ctx, key, []byte(desk.name), 1)
		} else {
			fmt.Printf("  %s checks out at the %s\n", visit.badge, desk.name)
			_, err = desk.client.Delete(ctx, key, 1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func crash(ctx context.Context, v *venue) error {
	victim := v.desks[1]
	fmt.Printf("\nThe %s is killed with SIGKILL, and restarted. Each desk knows only its part:\n", victim.name)
	victim.kill()
	if err := victim.start(ctx); err != nil {
		return err
	}
	for _, desk := range v.desks {
		badges, err := desk.list(ctx, everyone)
		if err != nil {
			return err
		}
		fmt.Printf("  %-11s %v\n", desk.name, badges)
	}
	return nil
}

func reunion(ctx context.Context, v *venue) error {
	fmt.Println("\nThe links return. With no further write, every desk comes to list who is in the room:")
	v.links.Heal()
	for _, desk := range v.desks {
		if err := rig.Poll(rig.Patience, func() error { return desk.expect(ctx, everyone) }); err != nil {
			return err
		}
		fmt.Printf("  %-11s %v\n", desk.name, inTheRoom)
	}
	return rig.Poll(rig.Patience, func() error { return v.router.expect(ctx, everyone+"?_complete=3") })
}

func quorums(ctx context.Context, v *venue) error {
	const checked = everyone + "?_complete=2"
	fmt.Printf("\nAt the router, %s asks for the word of two desks.\n", checked)
	v.desks[0].kill()
	if err := v.router.expect(ctx, checked); err != nil {
		return err
	}
	fmt.Println("  With one desk down: ", inTheRoom)

	v.desks[1].kill()
	badges, err := v.router.list(ctx, checked)
	if !errors.Is(err, client.ErrUnavailable) {
		return errors.Join(fmt.Errorf("one desk passed for two, and listed %v", badges), err)
	}
	fmt.Println("  With two desks down:", err)
	return nil
}

// expect fails unless a get at n lists exactly the people in the room.
func (n *node) expect(ctx context.Context, selector string) error {
	badges, err := n.list(ctx, selector)
	if err == nil && !slices.Equal(badges, inTheRoom) {
		err = fmt.Errorf("the %s lists %v, not %v", n.name, badges, inTheRoom)
	}
	return err
}
