# For validate-sarif.sh: findings that land on policy lines.
archs: 7.5 8.0 9.0+PTX
limits: {registers: 8, local: 0}
