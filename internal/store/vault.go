package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"

	"github.com/doorbellhq/doorbell/internal/webhook"
)

// KeySize is the length of an encryption key.
const KeySize = 32

// ErrWrongKey means that the database was written under another encryption key.
var ErrWrongKey = errors.New("the encryption key is not the one that this database was written with")

// vault holds the installation's own keys, which the operator's key unlocks.
type vault struct {
	data        cipher.AEAD
	accountSalt []byte
}

func newCipher(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func openVault(ctx context.Context, db engine, operatorKey []byte) (*vault, error) {
	outer, err := newCipher(operatorKey)
	if err != nil {
		return nil, err
	}
	keys := make([]byte, 2*KeySize)
	_, _ = rand.Read(keys) // it never fails
	err = db.transact(ctx, func(t tx) error {
		_, err := t.exec("INSERT INTO installation (name, value) VALUES ('keys', ?) ON CONFLICT DO NOTHING", outer.Seal(nil, nil, keys, nil))
		if err != nil {
			return err
		}
		sealed, err := one(t, stmt("SELECT value FROM installation WHERE name = 'keys'"), scalar[[]byte])
		if err != nil {
			return err
		}
		if keys, err = outer.Open(nil, nil, sealed, nil); err != nil {
			return ErrWrongKey
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	data, err := newCipher(keys[:KeySize])
	return &vault{data, keys[KeySize:]}, err
}

// seal encrypts text so that it opens only as owner's.
func (v *vault) seal(owner webhook.ID, text []byte) []byte {
	return v.data.Seal(nil, nil, text, ownerTag(owner))
}

func (v *vault) open(owner webhook.ID, sealed []byte) ([]byte, error) {
	return v.data.Open(nil, nil, sealed, ownerTag(owner))
}

func ownerTag(id webhook.ID) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(id.Stamp)), uint64(id.Account))
}

// AccountKey returns the key of the account with this name, whether or not it
// exists yet. The hash is salted, so nobody can search for two names that share one.
func (s *Store) AccountKey(name string) webhook.AccountKey {
	mac := hmac.New(sha256.New, s.vault.accountSalt)
	mac.Write([]byte(name))
	return max(webhook.AccountKey(binary.BigEndian.Uint64(mac.Sum(nil))>>1), 1)
}
