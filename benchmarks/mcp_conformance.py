"""Runs the MCP conformance suite's client scenarios against opendot's own client.

    npm install --prefix DIR @modelcontextprotocol/conformance@0.1.13
    python -m benchmarks.mcp_conformance DIR/node_modules/.bin/conformance

The suite's servers listen on every interface, so run this in a network namespace or a container.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from opendot import settings
from opendot.connectors import Connectors
from opendot.errors import OpendotError
from opendot.tools.registry import Registry
from opendot.tools.tool import Context
from opendot.workspace.caller import Caller
from tests.connectors.servers import browser, write_mcp_json

SIGN_INS = 3
"""How often the user played here agrees to sign in before giving up."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", help="the path of the `conformance` program")
    parser.add_argument("--only", default="", help="run only scenarios whose name holds this")
    parser.add_argument("--verbose", action="store_true", help="show all that the suite says about a miss")
    options = parser.parse_args()
    listed = subprocess.check_output([options.suite, "list", "--client"], text=True)
    scenarios = [name for name in re.findall(r"^\s+- (\S+)", listed, re.MULTILINE) if options.only in name]
    client = shlex.join([sys.executable, "-m", "benchmarks.mcp_conformance"])
    passed = 0
    for scenario in scenarios:
        command = [options.suite, "client", "--command", client, "--scenario", scenario, "--timeout", "90000"]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        passed += done.returncode == 0
        counts = re.search(r"Passed: .*", done.stdout)
        print(
            "miss" if done.returncode else "pass", scenario, counts[0] if counts else "", sep="\t", flush=True
        )
        if done.returncode and options.verbose:
            print(done.stdout)
    print(f"{passed} of {len(scenarios)} scenarios passed")


def play_the_user(url, scenario, folder):
    """Write mcp.json, sign in when asked, and call each tool."""
    os.environ["OPENDOT_HOME"] = str(folder / "home")
    given = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    oauth = {
        "clientId": given.get("client_id"),
        "clientSecret": given.get("client_secret"),
        "privateKey": given.get("private_key_pem"),
        "algorithm": given.get("signing_algorithm"),
    }
    if "client-credentials" in scenario:
        oauth["grant"] = "client_credentials"
    if "cimd" in scenario:
        # Only an identifier here: the suite compares it, and nothing fetches it.
        oauth["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
        oauth["redirectUri"] = "http://127.0.0.1:0/callback"
    registry = Registry()

    def configured():
        write_mcp_json(folder / "home", peer={"url": url, "oauth": scenario.startswith("auth/") and oauth})
        return Connectors(registry, settings.load(folder))

    if oauth["clientId"]:
        # The suite gives a secret but not its issuer, so confirm the one that opendot's message names.
        with configured() as connectors:
            oauth["issuer"] = re.search(r"The server names (\S+)\.", connectors.test("peer").problem)[1]
    with configured() as connectors:
        connectors.test("peer")
        for _ in range(SIGN_INS):
            if connectors.status()[0].state == "needs sign-in":
                connectors.sign_in("peer", browser)
            if connectors.status()[0].state == "ready":
                for tool in registry.tools.values():
                    context = Context(workspace=None, caller=Caller(), registry=registry)
                    print(tool.call(context, dict.fromkeys(tool.parameters.get("required", ()), 2)))
            if connectors.status()[0].state != "needs sign-in":
                break
        if problem := connectors.status()[0].problem:
            raise OpendotError(problem)


if __name__ == "__main__":
    if scenario := os.environ.get("MCP_CONFORMANCE_SCENARIO"):
        with tempfile.TemporaryDirectory() as scratch:
            try:
                play_the_user(sys.argv[-1], scenario, Path(scratch))
            except OpendotError as error:
                sys.exit(str(error))
    else:
        main()
