package store

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// KeySize is the length of an encryption key.
const KeySize = 32

// ErrWrongKey means that the database was written under another encryption key.
var ErrWrongKey = errors.New("the encryption key is not the one that this database was written with")

var errOthersRun = errors.New("other nodes are running, and could not read what a new encryption key writes; stop them all to rotate it")

// vault holds the installation's own keys, which the operator's key unlocks.
type vault struct {
	operator cipher.AEAD
	// keys is the salt of account keys, then the data keys, newest first.
	// There is more than one of those only during a rotation.
	keys []byte
	data []cipher.AEAD
}

func randomKey() []byte {
	key := make([]byte, KeySize)
	_, _ = rand.Read(key) // it never fails
	return key
}

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// openVault begins a rotation if it is the previous key that unlocks the database.
func openVault(ctx context.Context, db engine, config Config) (v *vault, err error) {
	v = &vault{}
	if v.operator, err = newCipher(config.EncryptionKey); err != nil {
		return nil, err
	}
	err = db.transactApart(ctx, func(t tx) error {
		fresh := v.operator.Seal(nil, nil, append(randomKey(), randomKey()...), nil)
		// The update locks the row, so that nodes that start together begin one rotation.
		if _, err := t.exec("INSERT INTO installation (name, value) VALUES ('keys', ?) ON CONFLICT (name) DO UPDATE SET name = excluded.name", fresh); err != nil {
			return err
		}
		sealed, err := one(t, stmt("SELECT value FROM installation WHERE name = 'keys'"), scalar[[]byte])
		if err != nil {
			return err
		}
		if v.keys, err = v.operator.Open(nil, nil, sealed, nil); err == nil {
			return nil
		}
		previous, err := newCipher(config.PreviousKey)
		if err == nil {
			v.keys, err = previous.Open(nil, nil, sealed, nil)
		}
		if err != nil {
			return ErrWrongKey
		}
		if config.URL != "" {
			if running, err := othersRun(t); running || err != nil {
				return cmp.Or(err, errOthersRun)
			}
		}
		v.keys = slices.Insert(v.keys, KeySize, randomKey()...)
		return v.save(t)
	})
	for i := KeySize; err == nil && i < len(v.keys); i += KeySize {
		var data cipher.AEAD
		data, err = newCipher(v.keys[i : i+KeySize])
		v.data = append(v.data, data)
	}
	return v, err
}

func (v *vault) save(t tx) error {
	_, err := t.exec("UPDATE installation SET value = ? WHERE name = 'keys'", v.operator.Seal(nil, nil, v.keys, nil))
	return err
}

// keepNewest ends a rotation.
func (v *vault) keepNewest(t tx) error {
	v.keys, v.data = v.keys[:2*KeySize], v.data[:1]
	return v.save(t)
}

// seal encrypts text so that it opens only as owner's.
func (v *vault) seal(owner webhook.ID, text []byte) []byte {
	return v.data[0].Seal(nil, nil, text, ownerTag(owner))
}

func (v *vault) open(owner webhook.ID, sealed []byte) (text []byte, err error) {
	for _, key := range v.data {
		if text, err = key.Open(nil, nil, sealed, ownerTag(owner)); err == nil {
			break
		}
	}
	return text, err
}

func ownerTag(id webhook.ID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(id.Stamp)), uint64(id.Account))
}

// AccountKey returns the key of the account with this name, whether or not it
// exists yet. The hash is salted, so nobody can search for two names that share one.
func (s *Store) AccountKey(name string) webhook.AccountKey {
	mac := hmac.New(sha256.New, s.vault.keys[:KeySize])
	mac.Write([]byte(name))
	return max(webhook.AccountKey(binary.BigEndian.Uint64(mac.Sum(nil))>>1), 1)
}
