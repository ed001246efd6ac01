// Command etcd is the peer of the quorum benchmarks: the published etcd server,
// and under "etcd load" a client for it. It is a module of its own, so that
// varve does not depend on gRPC.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"golang.org/x/sync/errgroup"
)

func main() {
	if len(os.Args) < 2 || os.Args[1] != "load" {
		etcdmain.Main(os.Args)
		return
	}
	if err := load(os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

// load puts or gets each key once, through the leader, which is etcd's fastest
// way. It prints the seconds that this took.
func load(args []string) error {
	flags := flag.NewFlagSet("load", flag.ExitOnError)
	endpoints := flags.String("endpoints", "", "the members' client URLs, separated by commas")
	get := flags.Bool("get", false, "read, linearizably, what an earlier run wrote")
	keys := flags.Int64("keys", 1000, "how many keys")
	size := flags.Int("size", 64, "bytes in a value")
	window := flags.Int("window", 256, "requests in flight")
	if err := flags.Parse(args); err != nil {
		return err
	}
	client, err := dialLeader(strings.Split(*endpoints, ","))
	if err != nil {
		return err
	}
	defer client.Close()

	value := strings.Repeat("x", *size)
	workers, ctx := errgroup.WithContext(context.Background())
	var next atomic.Int64
	started := time.Now()
	for range *window {
		workers.Go(func() error {
			for i := next.Add(1) - 1; i < *keys; i = next.Add(1) - 1 {
				if err := request(ctx, client, *get, fmt.Sprint("b/a/", i), value); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	_, err = fmt.Println(time.Since(started).Seconds())
	return err
}

func request(ctx context.Context, client *clientv3.Client, get bool, key, value string) error {
	if !get {
		_, err := client.Put(ctx, key, value)
		return err
	}
	response, err := client.Get(ctx, key)
	if err == nil && (len(response.Kvs) != 1 || string(response.Kvs[0].Value) != value) {
		err = fmt.Errorf("%s does not hold what was written", key)
	}
	return err
}

func dialLeader(endpoints []string) (*clientv3.Client, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, endpoint := range endpoints {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}})
		if err != nil {
			return nil, err
		}
		status, err := client.Status(ctx, endpoint)
		if err == nil && status.Leader == status.Header.MemberId {
			return client, nil
		}
		client.Close()
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("none of %s is the leader", endpoints)
}
