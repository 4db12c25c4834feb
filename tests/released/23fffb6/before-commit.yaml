project:
  mode: '755'
project/node_modules:
  mode: '755'
project/node_modules/.package-lock.json:
  mode: '644'
  text: |
    {
      "name": "app",
      "version": "1.0.0",
      "lockfileVersion": 3,
      "requires": true,
      "packages": {
        "node_modules/flagged": {
          "version": "1.0.0",
          "integrity": "sha512-yDJZv3hsVaFME35dvucpl42ErJAdvCrcFBtFtHsRpNyTTWeG2SVQXP7x9dfkatSQ+BlJqbOCnPE8aZgO/UR4hw=="
        },
        "node_modules/moved": {
          "version": "1.0.0",
          "integrity": "sha512-H2pYOAAxxccvl9lOmTxKEspq6YtcKu0+qACKEVb59oZdr5SXRI+Q30WcaSt9goNYeuI/GfGyDgrGUgs1nhuejg=="
        }
      }
    }
project/node_modules/.safeinstall-record:
  mode: '644'
  text: |
    95e5504ad1b470c18bb16f39e3227dfc186b01631d588de758facf92b320792e
    {"bins":[],"changes":{"node_modules/.package-lock.json":"file:99fda3e296dac433073c53e08d56d0f61e8ffbd60a6b3ff20edd7e98ce064e24"},"flags":["--install-links=false","--install-strategy=hoisted","--legacy-peer-deps=false","--bin-links=true"],"found":{},"inherited":[],"left_out":[],"packages":{"node_modules/flagged":"1.0.0","node_modules/moved":"1.0.0"},"packed":{},"version":1}
project/node_modules/flagged:
  mode: '755'
project/node_modules/flagged/index.js:
  mode: '644'
  text: |
    module.exports = "flagged@1.0.0";
project/node_modules/flagged/package.json:
  mode: '644'
  text: |-
    {
      "name": "flagged",
      "version": "1.0.0"
    }
project/node_modules/moved:
  mode: '755'
project/node_modules/moved/index.js:
  mode: '644'
  text: |
    module.exports = "moved@1.0.0";
project/node_modules/moved/package.json:
  mode: '644'
  text: |-
    {
      "name": "moved",
      "version": "1.0.0"
    }
project/package-lock.json:
  mode: '644'
  text: |
    {
      "name": "app",
      "version": "1.0.0",
      "lockfileVersion": 3,
      "requires": true,
      "packages": {
        "": {
          "name": "app",
          "version": "1.0.0",
          "dependencies": {
            "flagged": "^1.0.0",
            "moved": "^1.0.0"
          }
        },
        "node_modules/flagged": {
          "version": "1.0.0",
          "integrity": "sha512-yDJZv3hsVaFME35dvucpl42ErJAdvCrcFBtFtHsRpNyTTWeG2SVQXP7x9dfkatSQ+BlJqbOCnPE8aZgO/UR4hw=="
        },
        "node_modules/moved": {
          "version": "1.0.0",
          "integrity": "sha512-H2pYOAAxxccvl9lOmTxKEspq6YtcKu0+qACKEVb59oZdr5SXRI+Q30WcaSt9goNYeuI/GfGyDgrGUgs1nhuejg=="
        }
      }
    }
project/package.json:
  mode: '644'
  text: |
    {
      "name": "app",
      "version": "1.0.0",
      "dependencies": {
        "flagged": "^1.0.0",
        "moved": "^1.0.0"
      }
    }
