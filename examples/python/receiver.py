"""A webhook receiver for Python 3.9 or later: WEBHOOK_SECRET=whsec_… python3 receiver.py

It stores each event in SQLite under its id, answers, and works afterwards.
"""
import base64, hmac, json, logging, os, sqlite3, sys, threading, time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MAX_BODY = 1024 * 1024 + 64 * 1024
REMEMBER = 60 * 24 * 3600
# During a rotation, give both secrets with a space between.
KEYS = [base64.b64decode(s.removeprefix("whsec_")) for s in os.environ.get("WEBHOOK_SECRET", "").split()]
if not KEYS or any(len(key) < 24 for key in KEYS):
    sys.exit("set WEBHOOK_SECRET to the endpoint's secret")


def handle(db, event):
    """Your code goes here. What it writes to db commits exactly once; after an error it is called again."""
    print("handled", event["id"], event["type"], flush=True)


def verify(headers, body):
    id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - float(timestamp)) > 300:
        return False
    text = f"{id}.{timestamp}.".encode() + body
    wanted = [b"v1," + base64.b64encode(hmac.digest(key, text, "sha256")) for key in KEYS]
    return any(hmac.compare_digest(got.encode(), want) for got in headers.get("webhook-signature", "").split() for want in wanted)


def connect():
    return closing(sqlite3.connect("inbox.db", timeout=10))


class Receiver(BaseHTTPRequestHandler):
    timeout = 30

    def do_POST(self):
        self.send_response(self.receive())
        self.end_headers()

    def receive(self):
        length = self.headers.get("content-length", "")
        if not length.isdecimal():
            return 411
        if int(length) > MAX_BODY:
            return 413
        body = self.rfile.read(int(length))
        if not verify(self.headers, body):
            return 401
        try:
            with connect() as db, db:
                db.execute("INSERT OR IGNORE INTO inbox VALUES (?, ?, ?)", (self.headers["webhook-id"], body, time.time()))
        except sqlite3.Error:
            logging.exception("storing failed")
            return 503
        return 204


def work_on_next(db):
    row = db.execute("SELECT id, body FROM inbox WHERE body IS NOT NULL AND due <= ? ORDER BY due LIMIT 1", (time.time(),)).fetchone()
    with db:
        if row is None:
            db.execute("DELETE FROM inbox WHERE body IS NULL AND due < ?", (time.time() - REMEMBER,))
            return False
        # If it fails, it waits a minute and holds up no other.
        db.execute("UPDATE inbox SET due = ? WHERE id = ?", (time.time() + 60, row[0]))
    with db:
        db.execute("UPDATE inbox SET body = NULL WHERE id = ?", (row[0],))
        event = json.loads(row[1])
        if not event.get("test"):
            handle(db, event)
    return True


class Server(ThreadingHTTPServer):
    request_queue_size = 128


with connect() as db:
    db.executescript("""
        PRAGMA journal_mode = WAL;
        CREATE TABLE IF NOT EXISTS inbox (id TEXT PRIMARY KEY, body BLOB, due REAL); -- body is null once done
        CREATE INDEX IF NOT EXISTS inbox_waiting ON inbox (due) WHERE body IS NOT NULL;
        CREATE INDEX IF NOT EXISTS inbox_done ON inbox (due) WHERE body IS NULL;
    """)
    server = Server(("127.0.0.1", int(os.environ.get("PORT", 4242))), Receiver)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    while True:
        try:
            if work_on_next(db):
                continue
        except Exception:
            logging.exception("an event failed")
        time.sleep(0.5)
