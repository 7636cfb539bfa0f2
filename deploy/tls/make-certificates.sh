#!/bin/sh
# Make a private authority, and one certificate that Dask's scheduler, workers and clients share.
# Usage: make-certificates.sh FOLDER
set -eu
folder=${1:?give a new folder for the certificates}
umask 077
mkdir -- "$folder"
cd -- "$folder"
key="-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
openssl req -x509 $key -days 730 -subj "/CN=mvdist authority" -keyout ca.key -out ca.pem \
  -addext "keyUsage=critical,keyCertSign"
printf '%s\n' "extendedKeyUsage=serverAuth,clientAuth" "authorityKeyIdentifier=keyid" > extensions
openssl req $key -subj "/CN=mvdist" -keyout dask.key |
  openssl x509 -req -days 730 -CA ca.pem -CAkey ca.key -set_serial 1 -extfile extensions -out dask.pem
# Without the authority's key, nobody can sign another certificate that the cluster would trust.
rm ca.key extensions
