// Package s3 is the volume that keeps a storage in an S3 bucket.
package s3

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/varve-io/varve/backends"
	"github.com/varve-io/varve/backends/objects"
	"github.com/varve-io/varve/backends/spool"
)

// Settings are those of a volume and of one storage on it.
type Settings struct {
	// URL is empty for AWS. It holds no user or password.
	URL, Region string
	// RootCertificates is PEM, trusted besides the system's.
	RootCertificates []byte
	Bucket           string
	// AccessKey is empty for the AWS credential chain.
	AccessKey, SecretKey string
	// Reuse allows a bucket that holds objects but is not yet varve's.
	Reuse bool
	// Interval is the least time between uploads. Zero means 5 s.
	Interval time.Duration
}

const (
	defaultRegion = "us-east-1"
	// uploadsPerLook makes a listing cost less than the lease, up to 10,000 objects.
	uploadsPerLook = 12
	// rootName is zenohd's object for the key that equals the prefix.
	rootName = "@@none_key@@"
)

// New returns the remote in a bucket. It sends no request.
func New(ctx context.Context, settings Settings, storage spool.Storage) (spool.Remote, error) {
	settings.Region = cmp.Or(settings.Region, defaultRegion)
	client, err := newClient(ctx, settings)
	if err != nil {
		return nil, err
	}
	interval := cmp.Or(settings.Interval, 5*time.Second)
	traits := spool.Traits{
		Volume: "s3", Place: fmt.Sprintf("bucket %s at %s", settings.Bucket, cmp.Or(settings.URL, "AWS")),
		Interval: interval, Poll: max(uploadsPerLook*interval, time.Second),
	}
	b := &bucket{client: client, name: &settings.Bucket, region: settings.Region, reuse: settings.Reuse}
	return objects.New(b, traits, storage, rootName), nil
}

func newClient(ctx context.Context, settings Settings) (*s3.Client, error) {
	var roots *x509.CertPool
	if len(settings.RootCertificates) > 0 {
		var err error
		if roots, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !roots.AppendCertsFromPEM(settings.RootCertificates) {
			return nil, errors.New("the root CA certificate is not in PEM form")
		}
	}
	options := []func(*config.LoadOptions) error{
		config.WithRegion(settings.Region),
		config.WithLogger(logging.Nop{}),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
			t.MaxIdleConnsPerHost = 32
			t.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
		})),
		// The spool retries for as long as it takes, and a read must fail soon.
		config.WithRetryer(func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.MaxBackoff, o.RateLimiter = 200*time.Millisecond, ratelimit.None
			})
		}),
	}
	if settings.AccessKey != "" {
		options = append(options, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(settings.AccessKey, settings.SecretKey, "")))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return nil, err
	}
	return s3.NewFromConfig(loaded, func(o *s3.Options) {
		// The SDK's client has no way to close its connections.
		transport := o.HTTPClient.(*awshttp.BuildableClient).GetTransport()
		o.HTTPClient = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		if settings.URL != "" {
			o.BaseEndpoint, o.UsePathStyle = &settings.URL, true
			// Not every S3 server knows the checksums that AWS has added.
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
			o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		}
	}), nil
}

// bucket is an objects.Bucket.
type bucket struct {
	client *s3.Client
	name   *string
	region string
	reuse  bool
}

func (b *bucket) Close() { b.client.Options().HTTPClient.(*http.Client).CloseIdleConnections() }

func (b *bucket) Prepare(ctx context.Context, create bool) error {
	listing, err := b.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: b.name, MaxKeys: aws.Int32(1), EncodingType: types.EncodingTypeUrl})
	if create && errorCode(err) == "NoSuchBucket" {
		input := &s3.CreateBucketInput{Bucket: b.name}
		if b.region != defaultRegion {
			input.CreateBucketConfiguration = &types.CreateBucketConfiguration{LocationConstraint: types.BucketLocationConstraint(b.region)}
		}
		if _, err = b.client.CreateBucket(ctx, input); errorCode(err) == "BucketAlreadyOwnedByYou" {
			return nil // the request was sent twice
		}
		return classify(err)
	}
	if err != nil || !create || b.reuse || len(listing.Contents) == 0 {
		return classify(err)
	}
	if _, err = b.Stat(ctx, objects.LeaseName); errors.Is(err, objects.ErrNotFound) {
		return errors.New("it already holds objects; set reuse_bucket: true to make them the storage's")
	}
	return err
}

func errorCode(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

func statusOf(err error) int {
	if response, ok := errors.AsType[*awshttp.ResponseError](err); ok {
		return response.HTTPStatusCode()
	}
	return 0
}

// bareNotFound is the code of a 404 that is not in S3's words: the answer to a
// HEAD, which has no body, or that of a gateway whose server is down.
const bareNotFound = "NotFound"

// classify gives an error the contract's name. Of the server's answer it keeps
// only the code, since the text may quote the request and its access key.
func classify(err error) error {
	code, status := errorCode(err), statusOf(err)
	switch {
	case err == nil:
		return nil
	case code == "NoSuchKey":
		return objects.ErrNotFound
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return err
	case status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed":
		return fmt.Errorf("the server answers %d %s: check the volume's region", status, code)
	case code == "":
		return fmt.Errorf("%w: %w", backends.ErrUnavailable, err)
	case status >= 500 || status == http.StatusTooManyRequests || code == "RequestTimeout" || code == bareNotFound:
		return fmt.Errorf("%w: the server answers %d %s", backends.ErrUnavailable, status, code)
	}
	return fmt.Errorf("the server answers %d %s", status, code)
}
