"""Maps structures' names to codes: SNOMED CT's or DICOM's if they have one, else private ones."""

import re
from typing import NamedTuple
from urllib.parse import quote

import highdicom as hd
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from jcxr.io.dicom.text import long_string

PRIVATE_SCHEME = "99JCXR"

_SCT = codes.SCT
_DCM = codes.DCM
_SIDES = {"left": _SCT.Left, "right": _SCT.Right, "bilateral": _SCT.Bilateral}
_SIDES |= {"l": _SCT.Left, "r": _SCT.Right, "both": _SCT.Bilateral}

# A side in one of these names is not a laterality: `left_heart` is not the left of two hearts.
_UNPAIRED_ORGANS = {
    "abdomen": _SCT.Abdomen,
    "airway": _SCT.AirwayStructure,
    "aorta": _SCT.Aorta,
    "aortic_arch": _SCT.AorticArch,
    "aortic_knob": _DCM.AorticKnob,
    "ascending_aorta": _SCT.AscendingAorta,
    "carina": _SCT.Carina,
    "colon": _SCT.Colon,
    "descending_aorta": _SCT.DescendingAorta,
    "esophagus": _SCT.Esophagus,
    "heart": _SCT.Heart,
    "left_atrium": _SCT.LeftAtrium,
    "left_main_bronchus": _SCT.LeftMainBronchus,
    "left_ventricle": _SCT.LeftVentricle,
    "liver": _SCT.Liver,
    "mediastinum": _SCT.Mediastinum,
    "neck": _SCT.Neck,
    "pericardium": _SCT.Pericardium,
    "right_atrium": _SCT.RightAtrium,
    "right_main_bronchus": _SCT.RightMainBronchus,
    "right_middle_lobe": _SCT.MiddleLobeOfRightLung,
    "right_ventricle": _SCT.RightVentricle,
    "spine": _SCT.Spine,
    "spleen": _SCT.Spleen,
    "sternum": _SCT.Sternum,
    "stomach": _SCT.Stomach,
    "superior_vena_cava": _SCT.SuperiorVenaCava,
    "thoracic_aorta": _SCT.ThoracicAorta,
    "thoracic_spine": _SCT.ThoracicSpine,
    "thymus": _SCT.Thymus,
    "thyroid": _SCT.Thyroid,
    "trachea": _SCT.Trachea,
    "vertebra": _SCT.Vertebra,
}
_PAIRED_ORGANS = {
    "bone": _SCT.Bone,
    "breast": _SCT.Breast,
    "bronchus": _SCT.Bronchus,
    "chest": _SCT.Chest,
    "chest_wall": _SCT.ChestWall,
    "clavicle": _SCT.Clavicle,
    "diaphragm": _SCT.Diaphragm,
    "hilum": _SCT.HilumOfLung,
    "humerus": _SCT.Humerus,
    "kidney": _SCT.Kidney,
    "lower_lobe": _SCT.LowerLobeOfLung,
    "lung": _SCT.Lung,
    "lymph_node": _SCT.LymphNode,
    "nipple": _SCT.Nipple,
    "pleura": _SCT.Pleura,
    "pulmonary_artery": _SCT.PulmonaryArtery,
    "rib": _SCT.Rib,
    "scapula": _SCT.Scapula,
    "shoulder": _SCT.Shoulder,
    "upper_lobe": _SCT.UpperLobeOfLung,
}
_LESIONS = {
    "abscess": _SCT.Abscess,
    "atelectasis": Code("46621007", "SCT", "Atelectasis"),
    "bronchiectasis": Code("12295008", "SCT", "Bronchiectasis"),
    "calcification": _SCT.PathologicCalcification,
    "cardiomegaly": Code("8186001", "SCT", "Cardiomegaly"),
    "consolidation": Code("95436008", "SCT", "Lung consolidation"),
    "cyst": _SCT.Cyst,
    "edema": _SCT.Edema,
    "effusion": _SCT.Effusion,
    "emphysema": Code("87433001", "SCT", "Pulmonary emphysema"),
    "fibrosis": _SCT.Fibrosis,
    "fracture": Code("72704001", "SCT", "Fracture"),
    "ground_glass_opacity": _DCM.GroundGlassOpacity,
    "infiltrate": _DCM.Infiltrate,
    "lesion": _SCT.Lesion,
    "lymphadenopathy": _SCT.Lymphadenopathy,
    "mass": _SCT.Mass,
    "neoplasm": _SCT.Neoplasm,
    "nodule": _SCT.Nodule,
    "opacity": _DCM.Opacity,
    "pericardial_effusion": _SCT.PericardialEffusion,
    "pleural_effusion": _SCT.PleuralEffusion,
    "pneumomediastinum": _SCT.Pneumomediastinum,
    "pneumonia": Code("233604007", "SCT", "Pneumonia"),
    "pneumothorax": _SCT.Pneumothorax,
    "pulmonary_edema": _SCT.PulmonaryEdema,
    "scar": _SCT.ScarTissue,
    "tuberculosis": Code("154283005", "SCT", "Pulmonary tuberculosis"),
}
_DEVICES = {
    "catheter": _SCT.Catheter,
    "central_line": _DCM.CentralLine,
    "chest_tube": _DCM.ChestTube,
    "endotracheal_tube": _SCT.EndotrachealTube,
    "feeding_tube": _SCT.FeedingTube,
    "foreign_body": _SCT.ForeignBody,
    "pacemaker": _SCT.CardiacPacemaker,
}
_CODES = _UNPAIRED_ORGANS | _PAIRED_ORGANS | _LESIONS | _DEVICES
_SYNONYMS = {
    **dict.fromkeys(("cardiac_silhouette", "cardiac_shadow", "heart_shadow"), "heart"),
    **dict.fromkeys(("spinal_column", "vertebral_column"), "spine"),
    **dict.fromkeys(("hila", "hilus"), "hilum"),
    **dict.fromkeys(("tumor", "tumour"), "neoplasm"),
    **{f"{site}_{name}": name for site in ("lung", "pulmonary") for name in _LESIONS},
    **dict.fromkeys(("lung_edema", "pulmonary_oedema"), "pulmonary_edema"),
    "bronchi": "bronchus",
    "collarbone": "clavicle",
    "hemidiaphragm": "diaphragm",
    "humeri": "humerus",
    "infiltration": "infiltrate",
    "lung_field": "lung",
    "oedema": "edema",
    "oesophagus": "esophagus",
    "pneumothoraces": "pneumothorax",
    "rib_fracture": "fracture",
    "tb": "tuberculosis",
    "tb_lesion": "lesion",
    "thorax": "chest",
}
_PLURAL_ENDINGS = (("", ""), ("s", ""), ("es", ""), ("ies", "y"), ("ae", "a"))


class Concept(NamedTuple):
    """Holds the codes of what a segment shows: its category, its type and any laterality."""

    category: Code
    type: Code | hd.sr.CodedConcept
    side: Code | None


def concept_of(structure: str, *, is_lesion: bool) -> Concept:
    """Finds the codes for a structure's name, such as `left_lung` or `pulmonary_nodules`.

    `is_lesion` sets the category, unless the name is that of a device.
    """
    category = _SCT.MorphologicallyAbnormalStructure if is_lesion else _SCT.AnatomicalStructure
    words = [word for word in re.split(r"[\s_-]+", structure.lower()) if not word.isdecimal()]
    name, side = _name_and_side(words)
    if name is None:
        return Concept(category, private_code(structure, structure), None)
    if name in _DEVICES:
        category = _SCT.PhysicalObject
    return Concept(category, _CODES[name], side)


def private_code(value: str, meaning: str) -> hd.sr.CodedConcept:
    """Makes a code in jcxr's own scheme. Its value is percent-encoded, and is never cut."""
    escaped = quote(value, safe="", errors="surrogatepass")
    escaped = re.sub("^urn", "%75rn", escaped)  # highdicom would take it for a URN.
    return hd.sr.CodedConcept(escaped, PRIVATE_SCHEME, long_string(meaning))


def _name_and_side(words: list[str]) -> tuple[str | None, Code | None]:
    """Splits a structure's words into a key of `_CODES` and a laterality. Either may be None."""
    name = _known_name(words)
    sides = [word for word in words if word in _SIDES]
    if name is not None or len(sides) != 1:
        return name, None
    rest = [word for word in words if word not in _SIDES]
    name_with_side = _known_name(sides + rest)  # Such as `ventricle_left`.
    if name_with_side is not None:
        return name_with_side, None
    name = _known_name(rest)
    if name is None or name in _UNPAIRED_ORGANS:
        return None, None
    return name, _SIDES[sides[0]]


def _known_name(words: list[str]) -> str | None:
    """Finds the key of `_CODES` that `words` spell, perhaps as a plural or a synonym."""
    spelled = "_".join(words)
    for plural, singular in _PLURAL_ENDINGS:
        if spelled.endswith(plural):
            name = spelled.removesuffix(plural) + singular
            if name in _CODES:
                return name
            if name in _SYNONYMS:
                return _SYNONYMS[name]
    return None
