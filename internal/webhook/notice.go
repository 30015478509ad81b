package webhook

// NoticeKind is the event type under which Doorbell tells of trouble.
type NoticeKind string

// The notices.
const (
	NoticeFailing    NoticeKind = "endpoint.failing"
	NoticeRecovered  NoticeKind = "endpoint.recovered"
	NoticeDegraded   NoticeKind = "endpoint.degraded"
	NoticeDisabled   NoticeKind = "endpoint.disabled"
	NoticeFailed     NoticeKind = "deliveries.failed"
	NoticeExpired    NoticeKind = "deliveries.expired"
	NoticeOwnFailure NoticeKind = "sender.failing" // Doorbell itself cannot send
)

// Notice is something that people should hear of.
type Notice struct {
	Kind     NoticeKind
	Endpoint ID
	Count    int64  // of deliveries, for the kinds that count them
	Detail   string // the last error or the reason
}
