rules:
  self-repository:
    # It asks for `uses: $/`, which actionlint rejects.
    ignore: [ci.yml]
