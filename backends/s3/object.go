package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/objects"
	"github.com/varve-io/varve/backends/spool"
	"github.com/varve-io/varve/hlc"
)

// zenohd's metadata for an object's timestamp, since and before its release 1.5.
const (
	timestampField    = "zenoh-timestamp"
	oldTimestampField = "timestamp_uhlc"
)

// passingRefusals say nothing about an object's name.
var passingRefusals = []string{
	"BadDigest", "ExpiredToken", "IncompleteBody", "InvalidToken", "OperationAborted", "RequestTimeout",
	"TokenRefreshRequired", "XAmzContentSHA256Mismatch", "XMinioAdminBucketQuotaExceeded",
}

// untagged is the version of an object that has no ETag, such as a file that was
// put behind a gateway's back.
const untagged = "-"

func version(etag *string) string { return cmp.Or(strings.Trim(aws.ToString(etag), `"`), untagged) }

func ifMatch(version string) *string {
	if version == "" || version == untagged {
		return nil
	}
	return aws.String(`"` + version + `"`)
}

// conditionFailed covers a race too, which AWS answers with 409.
func conditionFailed(err error) bool {
	return statusOf(err) == http.StatusPreconditionFailed || errorCode(err) == "ConditionalRequestConflict"
}

func (b *bucket) Put(ctx context.Context, o objects.Object, body []byte) (string, error) {
	ctx, cancel := spool.Deadline(ctx, len(body))
	defer cancel()
	input := &s3.PutObjectInput{Bucket: b.name, Key: &o.Name, Body: bytes.NewReader(body), IfMatch: ifMatch(o.Version)}
	if o.Version == "" {
		input.IfNoneMatch = aws.String("*")
	}
	if !o.Timestamp.IsZero() {
		input.Metadata = map[string]string{timestampField: o.Timestamp.String()}
	}
	// The journal has the encoding whole. This one is for other tools.
	if text := o.Encoding; text != "" && len(text) <= 256 && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		input.ContentType = &text
	}
	output, err := b.client.PutObject(ctx, input)
	switch status, code := statusOf(err), errorCode(err); {
	case err == nil:
		return version(output.ETag), nil
	case conditionFailed(err) || code == "NoSuchKey":
		return "", objects.ErrChanged
	// Servers have no common code for a name that they refuse.
	case o.Version == "" && (status == http.StatusConflict || status == http.StatusBadRequest) && !slices.Contains(passingRefusals, code):
		return "", fmt.Errorf("%w: %w", objects.ErrBadName, classify(err))
	}
	return "", classify(err)
}

// describe reads an object's headers. zenohd puts the encoding into
// Content-Encoding, and all others into Content-Type.
func describe(name string, etag *string, size *int64, modified *time.Time, metadata map[string]string, contentEncoding, contentType *string) objects.Object {
	o := objects.Object{Name: name, Version: version(etag), Size: aws.ToInt64(size), Modified: aws.ToTime(modified), Encoding: aws.ToString(contentType)}
	if stamp, err := hlc.ParseTimestamp(cmp.Or(metadata[timestampField], metadata[oldTimestampField])); err == nil {
		o.Timestamp, o.Encoding = stamp, cmp.Or(aws.ToString(contentEncoding), o.Encoding)
	}
	return o
}

func (b *bucket) Stat(ctx context.Context, name string) (objects.Object, error) {
	ctx, cancel := spool.Deadline(ctx, 0)
	defer cancel()
	o, err := b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: b.name, Key: &name})
	if errorCode(err) == bareNotFound {
		return objects.Object{}, objects.ErrNotFound
	} else if err != nil {
		return objects.Object{}, classify(err)
	}
	return describe(name, o.ETag, o.ContentLength, o.LastModified, o.Metadata, o.ContentEncoding, o.ContentType), nil
}

func (b *bucket) Get(ctx context.Context, name string, offset, length int64) (objects.Object, []byte, error) {
	// Until the size is known only the wait for the headers is bounded.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	waiting, stop := spool.Deadline(ctx, 0)
	defer stop()
	answered := context.AfterFunc(waiting, cancel)
	input := &s3.GetObjectInput{Bucket: b.name, Key: &name}
	if length > 0 {
		input.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
	}
	got, err := b.client.GetObject(ctx, input)
	if answered(); statusOf(err) == http.StatusRequestedRangeNotSatisfiable {
		return objects.Object{}, nil, fmt.Errorf("%w: %s is too short", backends.ErrCorrupt, name)
	} else if err != nil {
		return objects.Object{}, nil, classify(err)
	}
	defer got.Body.Close()
	o := describe(name, got.ETag, got.ContentLength, got.LastModified, got.Metadata, got.ContentEncoding, got.ContentType)
	switch {
	case length > 0 && o.Size != length:
		return o, nil, fmt.Errorf("%w: %s gave %d bytes for a range of %d", backends.ErrCorrupt, name, o.Size, length)
	case got.ContentLength == nil || o.Size < 0 || o.Size > objects.MaxSize:
		return o, nil, fmt.Errorf("%w: %s has no size within the limit of %d bytes", backends.ErrTooLarge, name, objects.MaxSize)
	}
	reading, stop := spool.Deadline(ctx, int(o.Size))
	defer stop()
	defer context.AfterFunc(reading, cancel)()
	body := make([]byte, o.Size)
	_, err = io.ReadFull(got.Body, body)
	return o, body, classify(err)
}

func (b *bucket) Delete(ctx context.Context, o objects.Object) error {
	ctx, cancel := spool.Deadline(ctx, 0)
	defer cancel()
	_, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.name, Key: &o.Name, IfMatch: ifMatch(o.Version)})
	switch {
	case statusOf(err) == http.StatusNotImplemented && o.Version != "":
		return b.Delete(ctx, objects.Object{Name: o.Name}) // conditions came to deletes later than to puts
	case conditionFailed(err):
		return objects.ErrChanged
	case errorCode(err) == "NoSuchKey":
		return nil
	}
	return classify(err)
}

// Sync has nothing to do: a request that has been answered is durable.
func (b *bucket) Sync() error { return nil }

// List asks for URL-encoded names, since XML cannot carry every byte.
func (b *bucket) List(ctx context.Context, folder string, visit func(objects.Object) error) error {
	input := &s3.ListObjectsV2Input{Bucket: b.name, Prefix: &folder, EncodingType: types.EncodingTypeUrl}
	for pages := s3.NewListObjectsV2Paginator(b.client, input); pages.HasMorePages(); {
		ctx, cancel := spool.Deadline(ctx, 0)
		page, err := pages.NextPage(ctx)
		if cancel(); err != nil {
			return classify(err)
		}
		if aws.ToBool(page.IsTruncated) && !pages.HasMorePages() {
			return errors.New("the server cut a listing short, and gave no way to go on; it must support ListObjectsV2")
		}
		for _, o := range page.Contents {
			name := aws.ToString(o.Key)
			if page.EncodingType == types.EncodingTypeUrl {
				name, err = url.QueryUnescape(name)
			}
			if err == nil {
				err = visit(describe(name, o.ETag, o.Size, o.LastModified, nil, nil, nil))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bucket) Destroy(ctx context.Context) error {
	group, deleting := errgroup.WithContext(ctx)
	group.SetLimit(16)
	err := b.List(deleting, "", func(o objects.Object) error {
		if o.Name != objects.LeaseName {
			group.Go(func() error { return b.Delete(deleting, objects.Object{Name: o.Name}) })
		}
		return nil
	})
	if err = cmp.Or(group.Wait(), err); err == nil {
		err = b.Delete(ctx, objects.Object{Name: objects.LeaseName})
	}
	if err != nil {
		return err
	}
	ctx, cancel := spool.Deadline(ctx, 0)
	defer cancel()
	_, err = b.client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: b.name})
	return classify(err)
}
