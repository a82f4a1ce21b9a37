#!/usr/bin/env bash
# image.sh FOLDER puts a small Debian 12 with systemd in FOLDER/disk, and its kernel in FOLDER/kernel.
# It needs root.
set -euo pipefail
mkdir -p "$1"
cd "$1"
trap 'rm -rf root unpacked' EXIT

packages=systemd,openssl,libuv1,libnghttp2-14,libhttp-parser2.9,libinih1,libcsv3
debootstrap --variant=minbase --include=$packages bookworm root

# This kernel has NVMe and ext4 built in, so it needs neither modules nor an initial RAM disk.
chroot root apt-get update -qq
kernel=$(chroot root apt-cache depends linux-image-cloud-amd64 | awk '/Depends:/ { print $2 }')
chroot root apt-get download -qq "$kernel"
dpkg-deb --extract root/"$kernel"_*.deb unpacked
cp unpacked/boot/vmlinuz-* kernel

rm -r root/*.deb root/var/cache/apt/* root/var/lib/apt/lists/*
mkfs.ext4 -q -d root disk.new 2G
mv disk.new disk
