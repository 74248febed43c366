# fmt: off
model = dict(type='Net', lr=1e-05, clip=float('inf'))
paths = ['D:\\猫', '\u007b{fileDirname}}']
size = (1, 2)
names = {0: 'a'}
