package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"
)

const (
	signInTimeout   = 10 * time.Second
	transferTimeout = 2 * time.Minute // of one file
)

// locateBucket repeats no URL in its errors, since that may hold a password.
func locateBucket(text string) (Location, error) {
	rest, isURL := strings.CutPrefix(text[len("s3:"):], "//")
	if !isURL || strings.ContainsAny(rest, "@?") {
		return Location{}, errors.New("must look like s3://bucket/prefix; credentials, region and endpoint go in AWS_* variables")
	}
	name, prefix, _ := strings.Cut(rest, "/")
	if err := s3utils.CheckValidBucketNameStrict(name); err != nil {
		return Location{}, fmt.Errorf("must look like s3://bucket/prefix: %w", err)
	}
	location := Location{
		Path:     "s3://" + path.Join(name, path.Clean("/"+prefix)),
		Endpoint: strings.TrimRight(variable("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), "/"),
		Region:   variable("AWS_REGION", "AWS_DEFAULT_REGION"),
	}
	if u, err := url.Parse(location.Endpoint); location.Endpoint != "" &&
		(err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.Contains(location.Endpoint, "@") || u.Path != "" || u.RawQuery != "") {
		return Location{}, errors.New("needs AWS_ENDPOINT_URL to look like https://host:port, without a user or a path")
	}
	return location, nil
}

func variable(name, otherName string) string {
	return cmp.Or(strings.TrimSpace(os.Getenv(name)), strings.TrimSpace(os.Getenv(otherName)))
}

// bucket is a place in S3.
type bucket struct {
	client       *minio.Client
	credentials  *credentials.Credentials
	name, prefix string
}

func openBucket(location Location) (*bucket, error) {
	endpoint, err := url.Parse(cmp.Or(location.Endpoint, "https://s3.amazonaws.com"))
	if err != nil {
		return nil, err
	}
	b := &bucket{credentials: credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}})}
	b.name, b.prefix, _ = strings.Cut(strings.TrimPrefix(location.Path, "s3://"), "/")
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds: b.credentials, Secure: endpoint.Scheme == "https", Region: location.Region, MaxRetries: 3,
	})
	return b, err
}

// errNoCredentials does not count as a refusal, since the service that gives a role's may be down.
var errNoCredentials = errors.New("found no credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, in ~/.aws, or from a role")

// signIn names the cause where the client would go on as nobody.
func (b *bucket) signIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	asking := b.client.CredContext()
	asking.Context = ctx
	if found, err := b.credentials.GetWithContext(asking); err != nil || found.SignerType.IsAnonymous() {
		return errNoCredentials
	}
	return nil
}

// put is one request, whose checksum the service verifies before the object exists.
func (b *bucket) put(ctx context.Context, folder, name string, content []byte) error {
	if err := b.signIn(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	_, err := b.client.PutObject(ctx, b.name, path.Join(b.prefix, folder, name), bytes.NewReader(content), int64(len(content)),
		minio.PutObjectOptions{ContentType: "application/zstd", SendContentMd5: true, DisableMultipart: true, DisableContentSha256: true})
	return err
}

func (b *bucket) get(ctx context.Context, folder, name string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	object, err := b.client.GetObject(ctx, b.name, path.Join(b.prefix, folder, name), minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(object)
}

func (b *bucket) list(ctx context.Context, folder string) (names []string, _ error) {
	if err := b.signIn(ctx); err != nil {
		return nil, err
	}
	prefix := strings.TrimPrefix(path.Join(b.prefix, folder)+"/", "/")
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: prefix}) {
		if object.Err != nil {
			return nil, object.Err
		}
		names = append(names, path.Base(object.Key))
	}
	return names, ctx.Err()
}

func (b *bucket) probe(ctx context.Context) error {
	const name = ".doorbell-probe"
	if err := b.put(ctx, "", name, []byte("Doorbell checks that it can write here.\n")); err != nil {
		return err
	}
	_ = b.client.RemoveObject(ctx, b.name, path.Join(b.prefix, name), minio.RemoveObjectOptions{}) // we need no right to delete
	return nil
}

func (*bucket) refused(err error) bool {
	switch reply := minio.ToErrorResponse(err); reply.StatusCode {
	case http.StatusBadRequest:
		return reply.Code != "RequestTimeout"
	case http.StatusMovedPermanently, http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed:
		return true
	default:
		return false
	}
}
