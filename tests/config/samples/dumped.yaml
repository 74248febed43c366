"model":
  "type": "Net"
  "lr": ! "1.0e-05"
  "clip": ! ".inf"
"paths":
- "D:\\猫"
- "\u007b{fileDirname}}"
"size": !!python/tuple
- ! "1"
- ! "2"
"names":
  ! "0": "a"
