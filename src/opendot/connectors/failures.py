"""Says in plain words why talking to an MCP server failed."""

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, RequestTimeoutError
from pydantic import ValidationError

from opendot.connectors.values import Server
from opendot.errors import OpendotError


def explain(error: BaseException, server: Server, http_status: int | None = None) -> OpendotError:
    """`http_status` is that of the last response, which the SDK's errors leave out."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    has_own_key = any(name.lower() == "authorization" for name in server.headers)
    match error:
        case OpendotError():
            return error
        case AuthorizationRequiredError():
            return SignInNeeded(server, error.challenge)
        case PreRegistrationRequiredError():
            return OpendotError(
                f"{error.issuer} does not register clients by itself.",
                'Register one there, and put its "clientId" and "redirectUri" under "oauth" in mcp.json.',
            )
        case OAuthError():
            # After the first sentence the SDK advises programmers on its own parameters.
            reason = str(error).partition(". ")[0].rstrip(".")
            return OpendotError(f"{reason}: {error.description}" if error.description else f"{reason}.")
        case _ if http_status == 401 and not has_own_key:
            return SignInNeeded(server, None)
        case _ if http_status in (401, 403):
            return OpendotError(f"It refused access (HTTP {http_status}).", "Check its headers in mcp.json.")
        case _ if http_status is not None and http_status >= 300:
            return OpendotError(f"It answered with HTTP {http_status}.", "Check its URL.")
        case TimeoutError():
            return OpendotError(
                f"It did not answer within {server.startup_timeout:g} seconds.",
                'If it needs longer, set "startupTimeout" in mcp.json.',
            )
        case RequestTimeoutError():
            return OpendotError(f"It did not answer within {server.tool_timeout:g} seconds.")
        case httpx2.TransportError():
            cause = str(error).rstrip(".") or type(error).__name__
            return OpendotError(f"It cannot be reached: {cause}.", "Check its URL, and that it is running.")
        case ConnectionClosedError():
            return OpendotError("It closed the connection.")
        case MCPError():
            return OpendotError(f"It answered with an error: {error.error.message.rstrip('.')}.")
        case ValidationError():
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            return OpendotError(f"Its answer does not follow the protocol ({where}: {first['msg']}).")
    return OpendotError(f"{type(error).__name__}: {error}")


class SignInNeeded(OpendotError):
    def __init__(self, server: Server, challenge: Challenge | None) -> None:
        super().__init__(
            "It wants you to sign in.", f"Use /mcp, or run `opendot mcp test {server.name} --oauth`."
        )
        self.challenge = challenge
