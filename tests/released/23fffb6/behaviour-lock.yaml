project/safeinstall.lock:
  mode: '644'
  text: |
    {
      "version": 1,
      "packages": {
        "builder": {
          "postinstall": {
            "commands": [
              "sh setup.sh"
            ],
            "programs": [
              "sh",
              "uname"
            ]
          }
        }
      }
    }
