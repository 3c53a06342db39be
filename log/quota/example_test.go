package quota_test

import (
	"context"
	"fmt"
	"time"

	"github.com/furrow/furrow/log/quota"
)

// Each client has a limit of its own, and all of them share the topic's.
func ExampleAll() {
	topic := quota.Bytes(10e6)
	client := quota.All(quota.Records(1000), topic)

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	fmt.Println(client.Wait(ctx, 1, 1e9)) // a gigabyte is worth 100 s
	fmt.Println(topic.Count(0, 0) > 0)
	// Output:
	// context deadline exceeded
	// true
}
