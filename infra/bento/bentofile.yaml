# build.sh fills in the name of the wheel.
service: service:Jobcast
include: [service.py]
python:
  wheels: [WHEEL]
  lock_packages: false
docker:
  python_version: "3.11"
  system_packages: [g++, libgomp1]
