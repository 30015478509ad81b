-- The W3C traceparent of the event's publishing, if that was traced.
ALTER TABLE events ADD COLUMN trace TEXT NOT NULL DEFAULT '';
