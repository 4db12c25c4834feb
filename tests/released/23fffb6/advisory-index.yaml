home/.local/share/safeinstall/advisories.sqlite:
  mode: '644'
  gzip: !!binary |
    H4sIAAAAAAACA+3XT07CQBQG8BlAiRqDOxZsnl1BAgTkAlatSiyitQZJ42KgU9KEUlLaqEvO4daF
    3sA7eAOv4QUspcS4casx3y/z93t5yWzn6lJ3Q0mOH3gipBbbYZyzfSLGWC6eWfYlk2YrPJ0/ybH6
    kG8vmgt1VniNFwAAAAAAAIA/b57P5IulEp/LUAzG0hPjOxGstuyhoammRqZ6oGuUhlSeCE+Sqd2Y
    VXLt9DCLPE8ED+lNOI4chnJVvDDaHdXo05nWX3YvGisV6rXN0+61SUa31z465uvFYpF7yTvEwI/C
    ZMl8e0MSUXkQueOQ4oJepUAO/cCeUfvc1E40o7L4m/PCB4sHAAAAAAAAAPwfWzyb31Df354em+7L
    ZvL/f2bxAAAAAAAAAIBf1lsr7dZ8ZyxGI2l3VL3WiNWaKnnClrVoSoGc+kFoWbdVy7IUdxIGvh0N
    pa1Ulb16o95Q4oLiuPdJ0lomsU8l2ZYAADAAAA==
