#!/bin/sh
# Issues or renews the certificate of a site: each gets the next number, and links point to it.
set -eu
archive=/etc/letsencrypt/archive/$1 live=/etc/letsencrypt/live/$1
install -d -m 700 /etc/letsencrypt/archive /etc/letsencrypt/live
mkdir -p "$archive" "$live"
number=$(($(find "$archive" -name 'privkey*' | wc -l) + 1))
openssl req -quiet -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
    -subj "/CN=$1.example.org" -keyout "$archive/privkey$number.pem" \
    -out "$archive/fullchain$number.pem"
ln -sf "../../archive/$1/privkey$number.pem" "$live/privkey.pem"
ln -sf "../../archive/$1/fullchain$number.pem" "$live/fullchain.pem"
