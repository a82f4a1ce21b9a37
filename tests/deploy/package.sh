#!/usr/bin/env bash
# The package's life under dpkg: install, use, upgrade, remove and purge. It changes the system that
# it runs on, so install.sh runs it in a throw-away one.
set -Eeuo pipefail
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR
if (($$ != 1)) || [[ $0 != /tmp/kit/package.sh ]]; then
  echo "$0: run tests/deploy/install.sh instead" >&2
  exit 2
fi
cd /tmp/kit

config=/etc/rankd/rankd.conf
cached_library='=> (/usr)?/lib/librankd.so.0'
socket_link=/etc/systemd/system/sockets.target.wants/rankd.socket
service_link=/etc/systemd/system/multi-user.target.wants/rankd.service

step() {
  printf '\n== The package: %s\n' "$*"
}

# From here on systemd seems to be running, and what is asked of it is only written down.
mock_systemd() {
  mkdir -p mocks /run/systemd/system
  cat >mocks/deb-systemd-invoke <<'END'
#!/bin/sh
echo "$*" >>/tmp/kit/asked
END
  cat >mocks/systemctl <<'END'
#!/bin/sh
case $* in
*daemon-reload) echo daemon-reload >>/tmp/kit/asked ;;
*) SYSTEMD_OFFLINE=1 exec /bin/systemctl "$@" ;;
esac
END
  chmod +x mocks/*
  PATH=$PWD/mocks:$PATH
}

was_asked() {
  uniq asked | diff <(printf '%s\n' "$@") -
  rm asked
}

# As on a machine that has never had rankd. Indexing the manuals would only take time.
dpkg --purge rankd 2>/dev/null
rm -f /var/lib/man-db/auto-update

step "installing it where systemd is not running"
dpkg --install rankd.deb
[[ -z $(dpkg --verify rankd) ]]
[[ $(id -gn rankd) == rankd && $(getent passwd rankd) == */nologin ]]
[[ -e $socket_link && -e $service_link ]]
[[ $(ldconfig -p) =~ $cached_library ]]
[[ $(dpkg-query -W -f '${Depends}' rankd) == *libc6* ]]
grep -qx "ExecStart=/usr/bin/rankd --config $config" /usr/lib/systemd/system/rankd.service
# Each library comes from a package that gets security updates, or else its notice is carried.
for library in libnghttp2 libuv1 libhttp-parser libinih libcsv libnanopb; do
  [[ $(dpkg-query -W -f '${Depends}' rankd) == *$library* ]] ||
    grep -qx "==== $library-dev ====" /usr/share/doc/rankd/copyright
done
gzip --test /usr/share/man/man8/rankd.8.gz

step "using it as the daemon's user"
setpriv --reuid=rankd --regid=rankd --clear-groups rankd --config $config --check-config
setpriv --reuid=rankd --regid=rankd --clear-groups consumer/run.sh /usr

step "an upgrade keeps the socket open, and the administrator's changes"
mock_systemd
echo 'engine = cpu' >>$config
systemctl disable rankd.service
systemctl enable rankd.socket
dpkg --install rankd.deb
was_asked daemon-reload 'start rankd.socket' 'restart rankd.service'
[[ $(tail -n 1 $config) == 'engine = cpu' && -e $socket_link && ! -L $service_link ]]

step "a removal stops the daemon, and keeps the configuration"
mkdir -p /var/cache/rankd
dpkg --remove rankd
was_asked 'stop rankd.socket rankd.service' daemon-reload
[[ ! -e /usr/bin/rankd && -e $config && ! $(ldconfig -p) =~ $cached_library ]]

step "a purge leaves only the user"
dpkg --purge rankd
[[ -z $(find /etc /var/cache /var/lib/systemd /usr/{bin,include,lib/systemd} -name '*rankd*') ]]

step "installing it where systemd is running"
dpkg --install rankd.deb
was_asked daemon-reload 'start rankd.socket' 'restart rankd.service'
[[ -e $socket_link && -e $service_link ]]
