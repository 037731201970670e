"""Overlap and Hausdorff distance by SimpleITK, as a peer for `voxmix score`.

python -m benchmarks.itk_score LABELS TRUTH
"""

import sys

import SimpleITK as sitk

if __name__ == "__main__":
    found, truth = (sitk.ReadImage(file, sitk.sitkUInt8) for file in sys.argv[1:])
    truth.CopyInformation(found)
    overlap, distance = sitk.LabelOverlapMeasuresImageFilter(), sitk.HausdorffDistanceImageFilter()
    overlap.Execute(found, truth)
    for label in (1, 2, 3):
        distance.Execute(found == label, truth == label)
        print(label, overlap.GetDiceCoefficient(label), distance.GetHausdorffDistance())
