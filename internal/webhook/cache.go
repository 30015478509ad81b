package webhook

import lru "github.com/hashicorp/golang-lru/v2"

// Cache remembers a bounded number of values that are costly to make.
type Cache[K comparable, V any] struct{ *lru.Cache[K, V] }

// NewCache returns a cache for size values.
func NewCache[K comparable, V any](size int) Cache[K, V] {
	cache, _ := lru.New[K, V](size) // fails only on a size below one
	return Cache[K, V]{cache}
}

// Get returns the value under key, making it if need be. Of two that are made
// at once, both callers get the first.
func (c Cache[K, V]) Get(key K, create func() (V, error)) (V, error) {
	if value, ok := c.Cache.Get(key); ok {
		return value, nil
	}
	value, err := create()
	if err == nil {
		if first, ok, _ := c.PeekOrAdd(key, value); ok {
			return first, nil
		}
	}
	return value, err
}
