// go-redis against the server on CLIENTS_PORT.
package clients

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

var ctx = context.Background()

// The release in older.mod turns a null inside a reply into the error redis.Nil.
var failsOnNulls = redis.Version() == "9.14.1"

type reply[T any] interface {
	Result() (T, error)
}

func connect(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Getenv("CLIENTS_PORT")})
	t.Cleanup(func() { client.Close() })
	expect[string](t, client.FlushAll(ctx), "OK")
	return client
}

func value[T any](t *testing.T, command reply[T]) T {
	t.Helper()
	got, err := command.Result()
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func expect[T any](t *testing.T, command reply[T], want T) {
	t.Helper()
	equal(t, value(t, command), want)
}

func fails(t *testing.T, command redis.Cmder, text string) {
	t.Helper()
	if err := command.Err(); err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

func TestBloom(t *testing.T) {
	c := connect(t)
	expect[string](t, c.BFReserve(ctx, "ids", 1e-7, 1000), "OK")
	fails(t, c.BFReserve(ctx, "ids", 1e-7, 1000), "item exists")
	expect[bool](t, c.BFAdd(ctx, "ids", "a"), true)
	expect[[]bool](t, c.BFMAdd(ctx, "ids", "a", "b"), []bool{false, true})
	existing := &redis.BFInsertOptions{NoCreate: true}
	expect[[]bool](t, c.BFInsert(ctx, "ids", existing, "b", "c"), []bool{false, true})
	expect[bool](t, c.BFExists(ctx, "ids", "c"), true)
	expect[[]bool](t, c.BFMExists(ctx, "ids", "a", "z"), []bool{true, false})
	expect[int64](t, c.BFCard(ctx, "ids"), 3)
}

func TestBloomInfo(t *testing.T) {
	c := connect(t)
	expect[string](t, c.BFReserveExpansion(ctx, "ids", 0.01, 1000, 4), "OK")
	expect[bool](t, c.BFAdd(ctx, "ids", "a"), true)
	size := value[redis.BFInfo](t, c.BFInfoSize(ctx, "ids")).Size
	all := redis.BFInfo{Capacity: 1000, Size: size, Filters: 1, ItemsInserted: 1, ExpansionRate: 4}
	expect[redis.BFInfo](t, c.BFInfo(ctx, "ids"), all)
	expect[redis.BFInfo](t, c.BFInfoCapacity(ctx, "ids"), redis.BFInfo{Capacity: 1000})
	expect[redis.BFInfo](t, c.BFInfoFilters(ctx, "ids"), redis.BFInfo{Filters: 1})
	expect[redis.BFInfo](t, c.BFInfoItems(ctx, "ids"), redis.BFInfo{ItemsInserted: 1})
	expect[redis.BFInfo](t, c.BFInfoExpansion(ctx, "ids"), redis.BFInfo{ExpansionRate: 4})
}

func TestNonScalingBloom(t *testing.T) {
	c := connect(t)
	expect[string](t, c.BFReserveNonScaling(ctx, "ids", 0.0001, 2), "OK")
	expect[[]bool](t, c.BFMAdd(ctx, "ids", "a", "b"), []bool{true, true})
	fails(t, c.BFAdd(ctx, "ids", "c"), "non scaling filter is full")
}

func TestNonScalingInfo(t *testing.T) {
	c := connect(t)
	options := &redis.BFReserveOptions{Error: 0.01, Capacity: 50, NonScaling: true}
	expect[string](t, c.BFReserveWithArgs(ctx, "ids", options), "OK")
	expect[redis.BFInfo](t, c.BFInfoCapacity(ctx, "ids"), redis.BFInfo{Capacity: 50})
	if failsOnNulls {
		equal[any](t, c.BFInfo(ctx, "ids").Err(), redis.Nil)
	} else {
		equal(t, value[redis.BFInfo](t, c.BFInfo(ctx, "ids")).Capacity, 50)
	}
}

func TestCuckoo(t *testing.T) {
	c := connect(t)
	options := &redis.CFReserveOptions{Capacity: 1000, BucketSize: 4, MaxIterations: 9, Expansion: 2}
	expect[string](t, c.CFReserveWithArgs(ctx, "ids", options), "OK")
	fails(t, c.CFReserve(ctx, "ids", 1000), "item exists")
	expect[bool](t, c.CFAddNX(ctx, "ids", "a"), true)
	expect[bool](t, c.CFAdd(ctx, "ids", "a"), true)
	existing := &redis.CFInsertOptions{NoCreate: true}
	expect[[]bool](t, c.CFInsert(ctx, "ids", existing, "a", "b"), []bool{true, true})
	expect[[]int64](t, c.CFInsertNX(ctx, "ids", existing, "b", "c"), []int64{0, 1})
	expect[int64](t, c.CFCount(ctx, "ids", "a"), 3)
	expect[bool](t, c.CFDel(ctx, "ids", "b"), true)
	expect[bool](t, c.CFExists(ctx, "ids", "a"), true)
	expect[[]bool](t, c.CFMExists(ctx, "ids", "b", "c"), []bool{false, true})
	info := value[redis.CFInfo](t, c.CFInfo(ctx, "ids"))
	got := []int64{info.BucketSize, info.MaxIteration, info.ExpansionRate, info.NumItemsDeleted}
	equal(t, got, []int64{4, 9, 2, 1})
}

func copyChunks(
	t *testing.T,
	dump func(context.Context, string, int64) *redis.ScanDumpCmd,
	load func(context.Context, string, int64, interface{}) *redis.StatusCmd,
	key string,
) {
	t.Helper()
	for part := (redis.ScanDump{}); ; {
		next := dump(ctx, key, part.Iter)
		if failsOnNulls && next.Err() == redis.Nil { // A cuckoo filter's dump ends with a null.
			return
		}
		if part = value[redis.ScanDump](t, next); part.Iter == 0 {
			return
		}
		expect[string](t, load(ctx, key+"-copy", part.Iter, part.Data), "OK")
	}
}

func TestChunks(t *testing.T) {
	c := connect(t)
	var ids []interface{}
	var present []bool
	for i := 0; i < 300; i++ {
		ids, present = append(ids, fmt.Sprint("id", i)), append(present, true)
	}
	value[[]bool](t, c.BFMAdd(ctx, "bloom", ids...))
	value[[]bool](t, c.CFInsert(ctx, "cuckoo", nil, ids...))
	copyChunks(t, c.BFScanDump, c.BFLoadChunk, "bloom")
	copyChunks(t, c.CFScanDump, c.CFLoadChunk, "cuckoo")
	expect[[]bool](t, c.BFMExists(ctx, "bloom-copy", ids...), present)
	expect[[]bool](t, c.CFMExists(ctx, "cuckoo-copy", ids...), present)
}

func TestPipelines(t *testing.T) {
	c := connect(t)
	for key, pipeline := range map[string]redis.Pipeliner{"plain": c.Pipeline(), "tx": c.TxPipeline()} {
		first, second := pipeline.BFAdd(ctx, key, "a"), pipeline.BFAdd(ctx, key, "a")
		if _, err := pipeline.Exec(ctx); err != nil {
			t.Fatal(err)
		}
		expect[bool](t, first, true)
		expect[bool](t, second, false)
	}
}
