"""Stands in for Slack or mail: takes notifications on this machine, and adds them to inbox.txt."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


class Inbox(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with Path("inbox.txt").open("a", encoding="utf-8") as file:
            print(notice["title"], notice["message"], "", sep="\n", file=file)
        self.send_response(200)
        self.end_headers()


if __name__ == "__main__":
    with HTTPServer(("127.0.0.1", 8099), Inbox) as server, suppress(KeyboardInterrupt):
        print("Writing notifications to inbox.txt. Ctrl-C stops it.")
        server.serve_forever()
