project:
  mode: '755'
  inode: 2327281
  mtime_ns: 1798214254170505324
project/node_modules:
  mode: '755'
  inode: 2332860
  mtime_ns: 1798214255422335342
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
          "version": "2.0.0",
          "integrity": "sha512-HrTMUCq1aZDTBm8rdxJRz4tDJIRxal5qBBSSVx0ecbggeZHksvItH4g/MfgwEe5BosgKrFAhoJ779tO8MEBQMQ=="
        },
        "node_modules/moved": {
          "version": "2.0.0",
          "integrity": "sha512-2o/0LwqDfjhYUEOXdmLhK3J4dtEkf+wmhvzKPiqzsrdiNX+Qdg2E3HZjfVEYUUK1vUZuwoIqQPhPwHznIS16tw=="
        }
      }
    }
  inode: 2329409
  mtime_ns: 1798214255380595511
project/node_modules/.safeinstall-record:
  mode: '644'
  text: |
    f4c70ad4de9a0bbcfa1f94a929c64393cc4e74b151ceabd1dff76c57dd18af29
    {"bins":[],"changes":{"node_modules/.package-lock.json":"file:c1ebdc5ed654b056c5565f44447f2fecf04bfadc0dcab6ac3590001bd969f557"},"flags":["--install-links=false","--install-strategy=hoisted","--legacy-peer-deps=false","--bin-links=true"],"found":{},"inherited":[],"left_out":[],"packages":{"node_modules/flagged":"2.0.0","node_modules/moved":"2.0.0"},"packed":{},"version":1}
  inode: 2332892
  mtime_ns: 1798214255420170320
project/node_modules/flagged:
  mode: '755'
  inode: 2332904
  mtime_ns: 1798214255344595513
project/node_modules/flagged/index.js:
  mode: '644'
  text: |
    module.exports = "flagged@2.0.0";
  inode: 2332913
  mtime_ns: 1798214255344595513
project/node_modules/flagged/package.json:
  mode: '644'
  text: |-
    {
      "name": "flagged",
      "version": "2.0.0"
    }
  inode: 2332914
  mtime_ns: 1798214255344595513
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
  inode: 2332879
  mtime_ns: 1798214254132595574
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
  inode: 2329105
  mtime_ns: 1798214254124595575
home/.local/state/safeinstall/journals/@PROJECT_HASH_16@-51a330ea1c69.json:
  mode: '600'
  text: '{"version": 1, "spares": [], "folders": [], "moves": [{"target": "@WORLD@/project/node_modules/.package-lock.json",
    "new": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules/.package-lock.json",
    "old": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/old/0", "mark":
    [2329409, 464, 1798214255380595511]}, {"target": "@WORLD@/project/node_modules/.safeinstall-record",
    "new": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules/.safeinstall-record",
    "old": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/old/1", "mark":
    [2332892, 441, 1798214255420170320]}, {"target": "@WORLD@/project/node_modules/flagged",
    "new": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules/flagged",
    "old": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/old/2", "mark":
    [2332904]}, {"target": "@WORLD@/project/node_modules/moved", "new": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules/moved",
    "old": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/old/3", "mark":
    [2332903]}, {"target": "@WORLD@/project/package-lock.json", "new": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/package-lock.json",
    "old": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/old/4", "mark":
    [2329281, 615, 1798214255376595511]}, {"target": "@WORLD@/project/package.json",
    "new": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/package.json",
    "old": "@WORLD@/home/.cache/safeinstall/work/stage-51a330ea1c69/old/5", "mark":
    [2329265, 114, 1798214255372595511]}]}'
  inode: 2332897
  mtime_ns: 1798214255422335342
home/.cache/safeinstall/work/stage-51a330ea1c69/old:
  mode: '755'
  inode: 2332894
  mtime_ns: 1798214255422335342
home/.cache/safeinstall/work/stage-51a330ea1c69/old/0:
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
  inode: 2332880
  mtime_ns: 1798214254132595574
home/.cache/safeinstall/work/stage-51a330ea1c69/old/1:
  mode: '644'
  text: |
    95e5504ad1b470c18bb16f39e3227dfc186b01631d588de758facf92b320792e
    {"bins":[],"changes":{"node_modules/.package-lock.json":"file:99fda3e296dac433073c53e08d56d0f61e8ffbd60a6b3ff20edd7e98ce064e24"},"flags":["--install-links=false","--install-strategy=hoisted","--legacy-peer-deps=false","--bin-links=true"],"found":{},"inherited":[],"left_out":[],"packages":{"node_modules/flagged":"1.0.0","node_modules/moved":"1.0.0"},"packed":{},"version":1}
  inode: 2327125
  mtime_ns: 1798214254168923123
home/.cache/safeinstall/work/stage-51a330ea1c69/old/2:
  mode: '755'
  inode: 2332862
  mtime_ns: 1798214254108595576
home/.cache/safeinstall/work/stage-51a330ea1c69/old/2/index.js:
  mode: '644'
  text: |
    module.exports = "flagged@1.0.0";
  inode: 2332871
  mtime_ns: 1798214254108595576
home/.cache/safeinstall/work/stage-51a330ea1c69/old/2/package.json:
  mode: '644'
  text: |-
    {
      "name": "flagged",
      "version": "1.0.0"
    }
  inode: 2332872
  mtime_ns: 1798214254108595576
home/.cache/safeinstall/work/stage-51a330ea1c69/old/3:
  mode: '755'
  inode: 2332861
  mtime_ns: 1798214254096595576
home/.cache/safeinstall/work/stage-51a330ea1c69/old/3/index.js:
  mode: '644'
  text: |
    module.exports = "moved@1.0.0";
  inode: 2332863
  mtime_ns: 1798214254096595576
home/.cache/safeinstall/work/stage-51a330ea1c69/old/3/package.json:
  mode: '644'
  text: |-
    {
      "name": "moved",
      "version": "1.0.0"
    }
  inode: 2332864
  mtime_ns: 1798214254096595576
home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project:
  mode: '755'
  inode: 2329249
  mtime_ns: 1798214254170505324
home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules:
  mode: '755'
  inode: 2329297
  mtime_ns: 1798214255422335342
home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules/moved:
  mode: '755'
  inode: 2332903
  mtime_ns: 1798214255328595514
home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules/moved/index.js:
  mode: '644'
  text: |
    module.exports = "moved@2.0.0";
  inode: 2332905
  mtime_ns: 1798214255328595514
home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/node_modules/moved/package.json:
  mode: '644'
  text: |-
    {
      "name": "moved",
      "version": "2.0.0"
    }
  inode: 2332906
  mtime_ns: 1798214255328595514
home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/package-lock.json:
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
            "flagged": "^2.0.0",
            "moved": "^2.0.0"
          }
        },
        "node_modules/flagged": {
          "version": "2.0.0",
          "integrity": "sha512-HrTMUCq1aZDTBm8rdxJRz4tDJIRxal5qBBSSVx0ecbggeZHksvItH4g/MfgwEe5BosgKrFAhoJ779tO8MEBQMQ=="
        },
        "node_modules/moved": {
          "version": "2.0.0",
          "integrity": "sha512-2o/0LwqDfjhYUEOXdmLhK3J4dtEkf+wmhvzKPiqzsrdiNX+Qdg2E3HZjfVEYUUK1vUZuwoIqQPhPwHznIS16tw=="
        }
      }
    }
  inode: 2329281
  mtime_ns: 1798214255376595511
home/.cache/safeinstall/work/stage-51a330ea1c69/fs@WORLD@/project/package.json:
  mode: '644'
  text: |
    {
      "name": "app",
      "version": "1.0.0",
      "dependencies": {
        "flagged": "^2.0.0",
        "moved": "^2.0.0"
      }
    }
  inode: 2329265
  mtime_ns: 1798214255372595511
