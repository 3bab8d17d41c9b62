//go:build go1.26

// rueidis with its default options, which turn its cache on. Toolchains that use older.mod skip it.
package clients

import (
	"os"
	"testing"
	"time"

	"github.com/redis/rueidis"
)

func TestRueidisCachesLookupsUntilAnAdd(t *testing.T) {
	writer := connect(t)
	address := "127.0.0.1:" + os.Getenv("CLIENTS_PORT")
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{address}})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.Do(ctx, client.B().BfAdd().Key("ids").Item("a").Build()).Error(); err != nil {
		t.Fatal(err)
	}
	lookUp := func() (present, cached bool) {
		result := client.DoCache(ctx, client.B().BfExists().Key("ids").Item("b").Cache(), time.Hour)
		present, err := result.AsBool()
		if err != nil {
			t.Fatal(err)
		}
		return present, result.IsCacheHit()
	}

	lookUp()
	present, cached := lookUp()
	equal(t, []bool{present, cached}, []bool{false, true})

	expect[bool](t, writer.BFAdd(ctx, "ids", "b"), true)
	for deadline := time.Now().Add(time.Minute); !present && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
		present, _ = lookUp()
	}
	equal(t, present, true)
}
