"""`opendot serve http`: sessions, approvals and the ledger over HTTP, and AG-UI."""

from opendot.servers.http.app import create_app

__all__ = ["create_app"]
