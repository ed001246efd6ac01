// Catalog has a peer serve 19,000 records of three tenants, by name and in
// pages, and announce their changes. A varve keeps the tenants apart, and
// answers from its storages while the peer is away.
//
//	go run ./examples/catalog
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/varve-io/varve/examples/internal/stage"
	"github.com/varve-io/varve/internal/rig"
	"github.com/varve-io/varve/netcore"
)

var (
	tenants = []string{"bakery", "florist", "hardware"}
	sizes   = map[string]int{"bakery": 4_000, "florist": 3_000, "hardware": 12_000}
)

type story struct {
	router  *stage.Stage
	users   passwords
	catalog *catalog
	readers map[string]*reader
	// want is what each tenant should find.
	want map[string][]record
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	s := &story{readers: map[string]*reader{}, want: map[string][]record{}}
	if s.router, err = stage.New(); err != nil {
		return err
	}
	defer s.router.Close()
	if s.users, err = configure(s.router); err != nil {
		return err
	}
	if err := s.router.Start(); err != nil {
		return err
	}
	for _, scene := range []func(context.Context) error{s.open, s.read, s.change, s.pry, s.leave, s.read, s.pry} {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) open(ctx context.Context) error {
	session, err := s.router.Join(ctx, netcore.Peer, s.users.login(owner))
	if err != nil {
		return err
	}
	if s.catalog, err = serveCatalog(session, tenants); err != nil {
		return err
	}
	fmt.Println("A peer serves the catalog, and a varve keeps a copy:")
	for n, tenant := range tenants {
		for i := range sizes[tenant] {
			r := record{Name: fmt.Sprintf("item-%05d", i), Cents: 100*(n+1) + i*37%900}
			s.want[tenant] = append(s.want[tenant], r)
			if err := s.catalog.set(tenant, r); err != nil {
				return err
			}
		}
		if err := stage.RoundTrip(ctx, session, keyOf(tenant, "item-00000")); err != nil {
			return err
		}
		fmt.Printf("  %6d records under %s\n", sizes[tenant], keyOf(tenant, "*"))
		own, err := s.router.Join(ctx, netcore.Client, s.users.login(tenant))
		if err != nil {
			return err
		}
		s.readers[tenant] = &reader{tenant, own}
	}
	return s.expectAnswers(ctx, 2)
}

// expectAnswers waits until so many answer for one record: the peer, and the storage.
func (s *story) expectAnswers(ctx context.Context, count int) error {
	return stage.Await(func() error {
		found, err := s.readers["bakery"].get(ctx, keyOf("bakery", "item-00000"), netcore.WithConsolidation(netcore.ConsolidateNone))
		if err == nil && len(found) != count {
			err = fmt.Errorf("%d answered, not %d", len(found), count)
		}
		return err
	})
}

func (s *story) read(ctx context.Context) error {
	fmt.Println("\nEach tenant reads one record by name, then all of its own in pages:")
	for _, tenant := range tenants {
		r, want := s.readers[tenant], s.want[tenant]
		one, oneErr := r.get(ctx, keyOf(tenant, want[7].Name))
		all, pages, err := r.all(ctx)
		if err := errors.Join(oneErr, err); err != nil {
			return err
		}
		if !slices.Equal(one, want[7:8]) || !slices.Equal(all, want) {
			return fmt.Errorf("%s found %v and %d records, unlike its %d", tenant, one, len(all), len(want))
		}
		fmt.Printf("  %-8s  %s costs %3d;  %5d records in %d pages\n", tenant, one[0].Name, one[0].Cents, len(all), pages)
	}
	return nil
}

func (s *story) change(ctx context.Context) error {
	fmt.Println("\nThe peer changes a price and removes a record for each. They hear of their own:")
	changes := map[string]<-chan string{}
	for tenant, r := range s.readers {
		var err error
		if changes[tenant], err = r.watch(); err != nil {
			return err
		}
		if err := stage.RoundTrip(ctx, r.session, keyOf(tenant, "item-00000")); err != nil {
			return err
		}
	}
	for _, tenant := range tenants {
		want := s.want[tenant]
		want[7].Cents -= 50
		repriced, removed := want[7], want[100]
		s.want[tenant] = slices.Delete(want, 100, 101)
		if err := errors.Join(s.catalog.set(tenant, repriced), s.catalog.remove(tenant, removed.Name)); err != nil {
			return err
		}
		for _, expected := range []string{
			fmt.Sprintf(`%s is now {"name":%q,"cents":%d}`, keyOf(tenant, repriced.Name), repriced.Name, repriced.Cents),
			keyOf(tenant, removed.Name) + " is gone",
		} {
			select {
			case heard := <-changes[tenant]:
				fmt.Printf("  %-8s  %s\n", tenant, heard)
				if heard != expected {
					return fmt.Errorf("%s should have heard that %s", tenant, expected)
				}
			case <-time.After(rig.Patience):
				return fmt.Errorf("%s never heard that %s", tenant, expected)
			}
		}
		if err := stage.RoundTrip(ctx, s.catalog.session, keyOf(tenant, removed.Name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *story) pry(ctx context.Context) error {
	fmt.Println("\nThe bakery asks for the florist's records:")
	for _, sel := range []string{"**", "catalog/*/item-00007", keyOf("florist", "item-00007"), keyOf("florist", "*")} {
		switch found, err := s.readers["bakery"].get(ctx, sel); {
		case len(found) > 0:
			return fmt.Errorf("%s gave the bakery %d records", sel, len(found))
		case !errors.Is(err, netcore.ErrDenied):
			return errors.Join(fmt.Errorf("%s was not denied", sel), err)
		}
		fmt.Printf("  %-28s is denied\n", sel)
	}
	return nil
}

func (s *story) leave(ctx context.Context) error {
	fmt.Println("\nThe peer goes away. Only the storages answer now, and they have its changes.")
	if err := s.catalog.session.Close(); err != nil {
		return err
	}
	return s.expectAnswers(ctx, 1)
}
