"""Programs that act beyond the file system: on the network, on services, on other processes."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from opendot.guard.findings import OWN_JOB, Word
from opendot.guard.programs.arguments import parse
from opendot.guard.programs.call import LOOPBACK, Call

NETWORK = "uses the network"


@dataclass(frozen=True)
class Reach:
    doing: str
    programs: str
    subcommands: int = 0
    """How many words after the name say which thing it does."""
    local: str = ""
    """Subcommands that stay on this machine, and are merely opaque."""
    destructive: bool = False


REACHES = (
    Reach(
        NETWORK, "dig host nslookup ping ping6 traceroute mtr whois nmap ftp lftp tftp aria2c yt-dlp lynx w3m"
    ),
    Reach("acts on another machine", "ssh mosh sftp scp ssh-copy-id ansible ansible-playbook salt fab", 1),
    Reach("sends mail", "mail mailx sendmail mutt msmtp"),
    Reach("acts on a cloud account", "aws gcloud az doctl oci linode-cli", 2),
    Reach(
        "acts on a hosted service",
        "gsutil bq s3cmd rclone heroku fly flyctl vercel netlify firebase wrangler railway supabase stripe "
        "serverless sls cdk sam eb eksctl vault consul nomad twine ngrok cloudflared huggingface-cli hf",
        1,
        local="check synth validate",
    ),
    Reach("acts on a code host", "gh glab hub", 2),
    Reach(
        "acts on real infrastructure", "terraform tofu terragrunt pulumi packer vagrant", 1, "fmt validate"
    ),
    Reach(
        "acts on a cluster", "kubectl oc helm kops kind minikube argocd flux", 1, "lint template kustomize"
    ),
    Reach(
        "acts through a container engine", "docker podman docker-compose podman-compose nerdctl lxc virsh", 1
    ),
    Reach(
        "acts on a database server",
        "psql mysql mariadb mongo mongosh redis-cli pg_dump pg_restore mysqladmin",
    ),
    Reach("acts on a database server", "mysqldump createdb createuser cqlsh sqlcmd clickhouse-client"),
    Reach("drops from a database server", "dropdb dropuser", destructive=True),
    Reach(
        "manages the system's packages",
        "apt apt-get aptitude dnf yum zypper pacman apk brew port snap flatpak nix-env pipx rustup "
        "conda mamba micromamba nvm pyenv rbenv asdf",
        1,
        local="list info show search env run activate versions which",
    ),
    Reach("controls the system's services", "systemctl service launchctl supervisorctl systemd-run pm2", 1),
    Reach("schedules commands to run later", "crontab at batch"),
    Reach(
        "acts on the desktop or another terminal", "open xdg-open osascript pbcopy xclip wl-copy tmux screen"
    ),
    Reach(
        "changes the system's settings",
        "mount umount swapon swapoff sysctl modprobe insmod rmmod iptables ip6tables nft ufw firewall-cmd "
        "useradd usermod groupadd adduser passwd chpasswd chsh visudo hostnamectl timedatectl defaults "
        "networksetup update-alternatives ldconfig losetup ssh-add security",
    ),
    Reach("removes an account", "userdel groupdel deluser", destructive=True),
    Reach("stops the machine", "shutdown reboot halt poweroff", destructive=True),
    Reach("rewrites a disk", "mkfs mkswap fdisk sfdisk parted wipefs blkdiscard diskutil", destructive=True),
)
_BY_NAME = {name: reach for reach in REACHES for name in reach.programs.split()}
_LISTINGS = frozenset({"crontab -l", "kubectl version --client", "mount", "sysctl -a"})
_DESTROYS = re.compile(
    r"rm[ir]?|rb|purge|prune|(?:delete|destroy|terminate|remove|drop|truncate|uninstall|flush)(?:-[\w-]+|all|db)?",
    re.I,
)
_SUBCOMMAND = re.compile(r"[A-Za-z][\w.@-]*")

_CURL_VALUED = (
    "-H --header -X --request -d --data --data-raw --data-binary --data-urlencode --json -F --form -u --user "
    "-A --user-agent -e --referer -m --max-time --connect-timeout -w --write-out "
    "--retry --retry-delay -b --cookie -T --upload-file"
)
_CURL_OUTPUTS = "-o --output -D --dump-header -c --cookie-jar --output-dir"
_WGET_OUTPUTS = "-O --output-document -o --output-file -P --directory-prefix"


def _asks_about_itself(call: Call) -> bool:
    return len(call.args) == 1 and call.args[0] in (Word("--version"), Word("--help"))


def _reach(call: Call) -> None:
    reach = _BY_NAME[call.name.partition(".")[0]]
    words = 1
    while words <= min(reach.subcommands, len(call.args)) and _SUBCOMMAND.fullmatch(
        call.args[words - 1].text
    ):
        words += 1
    lists = (
        all(word.known for word in call.args)
        and " ".join([call.name, *(w.text for w in call.args)]) in _LISTINGS
    )
    if lists or _asks_about_itself(call) or (words > 1 and call.args[0].text in reach.local.split()):
        call.opaque(words=words)
    else:
        said = (each for word in call.args for each in word.text[:200].split())
        destroys = reach.destructive or any(_DESTROYS.fullmatch(each) for each in said)
        call.escape(reach.doing, words=words, destructive=destroys or call.args[:1] == (Word("-r"),))
    # A key that ssh is told to log in with is used, and not shown.
    before = (call.part.words[at].text for at in range(len(call.args)))
    call.mention(
        word for word, option in zip(call.args, before, strict=True) if option not in ("-i", "--kubeconfig")
    )


def _kill(call: Call) -> None:
    if (
        call.name == "kill"
        and call.args[:1] == (Word("-0"),)
        and all(w.text.isdigit() and w.known for w in call.args[1:])
    ):
        return  # It only asks whether they are alive.
    targets = call.args[1:] if call.args and re.fullmatch(r"-\w+", call.args[0].text) else call.args
    # The shell's own background jobs were started by this very command.
    own = (word is OWN_JOB or (word.known and word.text.startswith("%")) for word in targets)
    if (
        call.name != "kill"
        or not all(own)
        or not all(word.known for word in call.args[: -len(targets) or None])
    ):
        call.signal()


def _fetch(call: Call) -> None:
    outputs = {"curl": _CURL_OUTPUTS, "wget": _WGET_OUTPUTS}.get(call.name, "-o --output")
    valued = _CURL_VALUED if call.name == "curl" else "-t --tries -T --timeout --header --post-data -w"
    arguments = parse(call.args, f"{valued} {outputs}")
    places = [word for word in arguments.operands if not re.fullmatch(r"\d+|[A-Z]+", word.text)]
    if _asks_about_itself(call):
        call.opaque()
    elif places and all(LOOPBACK.fullmatch(word.text) for word in places):
        call.loopback()
    else:
        deletes = any(value.text.upper() == "DELETE" for value in arguments.values("-X --request"))
        call.escape(NETWORK, destructive=deletes)
    for word in arguments.values(outputs):
        if word.text != "-":
            call.touch("maybe" if os.path.isdir(call.locate(word) or "") else "write", word)
    call.mention(Word(word.text.removeprefix("file://"), word.known) for word in call.args)


def _date(call: Call) -> None:
    arguments = parse(call.args, "-d --date -r --reference -f --file -s --set -v", attached="-I")
    call.require_known(arguments)
    call.mention(arguments.values("-f --file"))
    if arguments.has("-s --set") or not all(word.text.startswith("+") for word in arguments.operands):
        call.escape("sets the system's clock")


def _hostname(call: Call) -> None:
    if not all(word.known and word.text in ("-f", "-s", "-i", "-I", "-d") for word in call.args):
        call.escape("changes the system's settings")


HANDLERS: dict[str, Callable[[Call], None]] = {
    **dict.fromkeys(_BY_NAME, _reach),
    **dict.fromkeys(
        ("curl", "wget", "http", "https", "xh", "nc", "ncat", "netcat", "socat", "telnet"), _fetch
    ),
    "date": _date,
    "hostname": _hostname,
    **dict.fromkeys(("kill", "pkill", "killall", "skill", "renice"), _kill),
}
